#include "cofactor/runtime/session/stages.h"

#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

// The node at which each stage ends. A stage goes on as long as each by-value input comes from an
// earlier stage, or follows from constants and shapes alone.
std::vector<size_t> FindStageEnds(const Graph& graph, Cuts cuts) {
  std::vector<size_t> ends;
  std::vector<bool> foldable(graph.values.size());
  int begin = 0;
  const auto folds = [&](ValueId id) {
    return graph[id].constant.defined() || (foldable[id] && graph[id].producer >= begin);
  };
  for (int n = 0; n < std::ssize(graph.nodes); ++n) {
    const Node& node = graph.nodes[n];
    const auto any_input = [&](auto predicate) {
      return std::ranges::any_of(std::views::iota(size_t{0}, node.inputs.size()), [&](size_t i) {
        return node.inputs[i] != kNoValue && predicate(node.op->input(i), node.inputs[i]);
      });
    };
    const bool needs_a_result = any_input([&](const InputDef& input, ValueId id) {
      return input.by_value && !folds(id) && graph[id].producer >= begin;
    });
    const bool is_control_flow = node.op->control != nullptr;
    const bool is_alone = is_control_flow && cuts != Cuts::kWhereShapesNeedData;
    if (n > begin && (needs_a_result || cuts == Cuts::kAfterEachNode || is_alone))
      ends.push_back(begin = n);
    if (is_alone) ends.push_back(begin = n + 1);
    const bool reads_data = is_control_flow || any_input([&](const InputDef& input, ValueId id) {
                              return !input.shape_only && !input.by_value && !folds(id);
                            });
    for (const ValueId output : node.outputs) foldable[output] = !reads_data;
  }
  ends.push_back(graph.nodes.size());
  return ends;
}

// For each value, the last node that reads it; for an output, the number of nodes.
std::vector<size_t> FindLastReaders(const Graph& graph) {
  std::vector<size_t> last(graph.values.size());
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    for (const ValueId input : graph.nodes[n].inputs) {
      if (input != kNoValue) last[input] = n;
    }
  }
  for (const GraphOutput& output : graph.outputs) last[output.value] = graph.nodes.size();
  return last;
}

std::vector<bool> InputsReadByValue(const Graph& graph) {
  absl::flat_hash_set<ValueId> read;
  for (const Node& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.op->input(i).by_value) read.insert(node.inputs[i]);
    }
  }
  std::vector<bool> by_value;
  by_value.reserve(graph.inputs.size());
  for (const GraphInput& input : graph.inputs) by_value.push_back(read.contains(input.value));
  return by_value;
}

}  // namespace

absl::StatusOr<std::vector<Stage>> SplitIntoStages(const Graph& graph, Cuts cuts) {
  const std::vector<size_t> last_reader = FindLastReaders(graph);
  absl::flat_hash_map<ValueId, size_t> slots;
  for (const GraphInput& input : graph.inputs) slots.emplace(input.value, slots.size());

  std::vector<Stage> stages;
  size_t begin = 0;
  const std::vector<size_t> ends = FindStageEnds(graph, cuts);
  for (const size_t end : ends) {
    const bool is_last = stages.size() + 1 == ends.size();
    std::vector<GraphOutput> handed_on;
    for (size_t n = begin; n < end && !is_last; ++n) {
      for (const ValueId output : graph.nodes[n].outputs) {
        if (last_reader[output] < end) continue;
        handed_on.push_back({absl::StrCat(output), output});
        slots.emplace(output, slots.size());
      }
    }
    Stage& stage = stages.emplace_back();
    std::vector<ValueId> captured;
    COFACTOR_ASSIGN_OR_RETURN(
        stage.graph, Extract(graph, begin, end, is_last ? graph.outputs : handed_on, captured));
    std::map<size_t, std::pair<ValueId, GraphInput>> by_slot;
    for (size_t i = 0; i < captured.size(); ++i)
      by_slot[slots.at(captured[i])] = {captured[i], stage.graph.inputs[i]};
    stage.graph.inputs.clear();
    for (const auto& [slot, input] : by_slot) {
      stage.graph.inputs.push_back(input.second);
      stage.input_slots.push_back(slot);
      stage.last_reader.push_back(is_last || last_reader[input.first] < end);
    }
    stage.has_control_flow = HasControlFlow(stage.graph);
    stage.by_value = InputsReadByValue(stage.graph);
    begin = end;
  }
  return stages;
}

}  // namespace cofactor
