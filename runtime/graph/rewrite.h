// The one way in which passes make a graph from another.
#pragma once

#include "absl/functional/function_ref.h"
#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// Gets a node whose inputs are values of the builder, and returns a value for each of its outputs.
// `builder.Add(node)` keeps it. Its `outputs` are still ids of the old graph.
using NodeRewriter = absl::FunctionRef<std::vector<Value>(GraphBuilder& builder, Node node)>;

// Builds `graph` anew, passing each live node through `rewrite`. Types are inferred afresh, so a
// pass may first edit the types of inputs and the values of constants. An input that was given a
// `constant` stays in the list of inputs, but the nodes read the constant.
absl::StatusOr<Graph> Rewrite(const Graph& graph, NodeRewriter rewrite);

// The same, with these in the place of the graph's inputs, unless there are none.
absl::StatusOr<Graph> Rewrite(const Graph& graph, std::span<const ValueInfo> inputs,
                              NodeRewriter rewrite);

Graph WithoutDeadNodes(Graph graph);

// Infers types afresh, and drops dead nodes and values.
absl::StatusOr<Graph> Rebuild(const Graph& graph);

// A graph of the nodes [begin, end) of another. What they read from outside, constants aside,
// becomes an input, whose id in `graph` is appended to `captured`.
absl::StatusOr<Graph> Extract(const Graph& graph, size_t begin, size_t end,
                              const std::vector<GraphOutput>& outputs,
                              std::vector<ValueId>& captured);

// The same for the nodes from `begin` on, as a subgraph whose first inputs are `parameters`.
// Weights are captured too, so that gradients reach them.
absl::StatusOr<Graph> ExtractSubgraph(const Graph& graph, size_t begin,
                                      const std::vector<ValueId>& parameters,
                                      const std::vector<GraphOutput>& outputs,
                                      std::vector<ValueId>& captured);

// Adds the live nodes of `graph` to a builder, with these values for its inputs. Returns its
// outputs.
std::vector<Value> Inline(GraphBuilder& builder, const Graph& graph,
                          const std::vector<Value>& inputs);
// The same, with each node passed through `rewrite`.
std::vector<Value> Inline(GraphBuilder& builder, const Graph& graph,
                          const std::vector<Value>& inputs, NodeRewriter rewrite);

// A constant of another graph, with its name. A weight stays one.
Value CopyOfConstant(GraphBuilder& builder, const ValueInfo& constant);

// Builds the values `ys` again in their builder, with each key of `substitutes` replaced by its
// value. If those have the `same_shapes`, a node that reads only shapes is not built again.
std::vector<Value> Substitute(std::vector<Value> ys, std::map<ValueId, Value> substitutes,
                              bool same_shapes = true);

// Applies `transform` to each subgraph, innermost first, and then to the graph itself.
absl::StatusOr<Graph> TransformWithSubgraphs(
    Graph graph, absl::FunctionRef<absl::StatusOr<Graph>(Graph)> transform);

}  // namespace cofactor
