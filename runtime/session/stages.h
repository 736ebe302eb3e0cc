// A plan needs every shape beforehand. Where a shape depends on data that the graph computes, the
// graph is cut there into stages, and each is planned when the one before it has run. Most graphs
// are a single stage.
#pragma once

#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {

// Stages pass tensors through numbered slots. The graph's inputs fill the first slots, and the
// outputs of each stage but the last fill the next ones in turn.
struct Stage {
  Graph graph;  // that of the last stage has the outputs of the whole
  bool has_control_flow;
  std::vector<size_t> input_slots;  // ascending
  std::vector<bool> by_value;       // for each input: do its elements decide a shape?
  std::vector<bool> last_reader;    // for each input: is this the last stage to read its slot?
};

// With the last two, a node with subgraphs is a stage of its own, and never the last.
enum class Cuts { kWhereShapesNeedData, kAroundControlFlow, kAfterEachNode };

absl::StatusOr<std::vector<Stage>> SplitIntoStages(const Graph& graph, Cuts cuts);

}  // namespace cofactor
