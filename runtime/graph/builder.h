// Builds graphs. The functions that add operators, such as Inverse(a), are in ops/.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {

class GraphBuilder {
 public:
  GraphBuilder() = default;
  // Goes on with an existing graph, whose ValueIds stay valid.
  explicit GraphBuilder(Graph graph) : graph_(std::move(graph)) {}
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;

  Value Input(std::string name, DType dtype, Dims dims);
  // With a `default_value`, a run may leave the input out.
  Value Input(std::string name, TensorType type, Tensor default_value = {});
  // A named constant is a weight, which a gradient can be taken with respect to.
  Value Constant(const absl::StatusOr<Tensor>& value, std::string name = {});
  Value Scalar(double value, DType dtype);
  // An int64 vector, such as a shape or a list of axes.
  Value Vector(std::span<const int64_t> values);
  Value Vector(std::initializer_list<int64_t> values) {
    return Vector({values.begin(), values.size()});
  }
  // With `updates`, the output is the next value of the input of that name, which has a default. A
  // session carries such state from run to run.
  void Output(std::string name, Value value, std::string updates = {});

  // Adds a node and returns all of its outputs. `check` is Node::check.
  std::vector<Value> Apply(std::string_view op, const std::vector<Value>& inputs,
                           Attributes attributes = {}, bool check = false);
  // The same for a node whose inputs are ids in this builder. Its `outputs` are ignored.
  std::vector<Value> Add(Node node);

  // The same for a node that Infer has completed, and given these outputs.
  std::vector<Value> AddInferred(Node node, absl::StatusOr<std::vector<ValueInfo>> outputs);

  // Calls `body` with a new value for each parameter, and moves the nodes that it adds into a
  // subgraph. It may use any value of this builder; the values that it makes end with it.
  struct Traced {
    Subgraph graph;  // null after a mistake
    std::vector<Value> captures;
  };
  using Body = std::function<std::vector<Value>(const std::vector<Value>& parameters)>;
  Traced Trace(const std::vector<TensorType>& parameters, const Body& body);

  // The mistake that `body` would make, if any. Nothing of what it builds is kept.
  absl::Status Try(const std::function<void()>& body);

  // Inside Try, a value of which nothing is known but its type.
  Value Placeholder(TensorType type) { return NewValue({.type = std::move(type)}); }

  // For a `body` that builds on a guess, and sets `revised` if it had to change that. It is called
  // until it does not, and only what that call builds is kept.
  std::vector<Value> Settle(const std::function<std::vector<Value>(bool& revised)>& body);

  // Gives a value a name, unless it has one.
  void Name(Value value, std::string_view name);

  // Sets Node::is_derivative for the nodes from `first_node` on that depend on one of the seeds.
  void MarkDerivatives(const std::vector<Value>& seeds, size_t first_node);

  // While it lives, new nodes have this name, and messages call them `origin "name"`.
  class Scope {
   public:
    Scope(GraphBuilder& builder, std::string name, std::string origin = {},
          bool is_derivative = false);
    // New nodes are spoken of as `node` is.
    Scope(GraphBuilder& builder, const Node& node);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    friend class GraphBuilder;
    GraphBuilder& builder_;
    const Scope* outer_;
    std::string name_;
    std::string origin_;
    bool is_derivative_;
  };

  // Records a mistake, unless there was an earlier one.
  Value Fail(const absl::Status& error);
  const absl::Status& status() const { return status_; }

  const Graph& graph() const { return graph_; }
  Value operator[](ValueId id) { return id == kNoValue ? Value() : Value(this, id); }
  std::vector<Value> operator[](const std::vector<ValueId>& ids);

  // The graph so far, or the first mistake.
  absl::StatusOr<Graph> Build() const&;
  absl::StatusOr<Graph> Build() &&;

 private:
  Value NewValue(ValueInfo info);
  ValueId IdOf(Value value);

  Graph graph_;
  absl::Status status_;
  const Scope* scope_ = nullptr;
  int nesting_ = 0;  // of the calls of Trace in progress
};

// Adds a node to the builder of its inputs, and returns all of its outputs or the first.
std::vector<Value> ApplyAll(std::string_view op, const std::vector<Value>& inputs,
                            Attributes attributes = {}, bool check = false);
Value Apply(std::string_view op, const std::vector<Value>& inputs, Attributes attributes = {});

}  // namespace cofactor
