// A plan needs every shape beforehand. Where a shape depends on data that the graph computes, the
// graph is cut there into stages, and each is planned when the one before it has run. A node with
// subgraphs is a stage of its own, and never the last. Most graphs are a single stage.
#pragma once

#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {

// Stages pass tensors through numbered slots. The graph's inputs fill the first slots, and the
// outputs of each stage but the last fill the next ones in turn.
struct Stage {
  bool is_control_flow() const {
    return !graph.nodes.empty() && graph.nodes[0].op->control != nullptr;
  }

  Graph graph;  // that of the last stage has the outputs of the whole
  std::vector<size_t> input_slots;
  std::vector<bool> by_value;     // for each input: do its elements decide a shape?
  std::vector<bool> last_reader;  // for each input: is this the last stage to read its slot?
};

absl::StatusOr<std::vector<Stage>> SplitIntoStages(const Graph& graph, bool node_by_node);

}  // namespace cofactor
