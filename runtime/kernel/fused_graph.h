// How fusion meets the planner.
#pragma once

#include "cofactor/runtime/kernel/kernel.h"
#include "cofactor/runtime/session/session_options.h"

namespace cofactor {

// A graph in which some nodes stand for many, and bring their kernels with them.
struct FusedGraph {
  // What fusion has to say of a node.
  struct Fusion {
    Kernel kernel = {};        // without `run` if the node has its operator's
    StepSummary summary = {};  // the planner adds the label
  };

  // The values, inputs and outputs of a graph, to which nodes are then added in order.
  static FusedGraph WithoutNodes(const Graph& whole) {
    Graph graph = {whole.name, whole.values, {}, whole.inputs, whole.outputs, whole.num_captures};
    for (ValueInfo& value : graph.values) value.producer = -1;
    return {std::move(graph)};
  }
  static FusedGraph Unfused(Graph graph) {
    std::vector<Fusion> none(graph.nodes.size());
    return {std::move(graph), std::move(none)};
  }

  void Add(Node node, Fusion fusion) {
    for (const ValueId output : node.outputs)
      graph.values[output].producer = static_cast<int>(graph.nodes.size());
    graph.nodes.push_back(std::move(node));
    fusions.push_back(std::move(fusion));
  }

  Graph graph;
  std::vector<Fusion> fusions = {};  // for each node
};

// Gets a simplified graph whose shapes are all known, also in its subgraphs. Fails, and says why,
// unless it can fuse each node that has any.
using Fuser = std::function<absl::StatusOr<FusedGraph>(Graph, Provider&, int threads)>;

// A fused kernel knows only that something failed, and gives this. The stage is then run again
// without fusion, which names the node and the matrix.
inline absl::Status NeedsUnfusedRun(const FailureRecord& /*record*/ = {}) {
  return absl::AbortedError("");  // with no message, it takes no memory
}

}  // namespace cofactor
