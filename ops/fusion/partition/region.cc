#include "cofactor/ops/fusion/partition/region.h"

#include <cmath>

#include "cofactor/ops/fusion/partition/record_node.h"

namespace cofactor::fusion {

std::string_view Region::Objection(const SplitNode& split) const {
  if (split.items != recorded_.items) return "has another number of items";
  if (split.work.precision != kNoType && split.work.precision != recorded_.program.dtype)
    return "works in another precision";
  for (size_t i = 0; i < split.maps.size(); ++i) {
    const auto result = results_.find(roots_[split.work.operands[i].value]);
    if (result == results_.end()) continue;
    const Argument& made = result->second.argument;
    if (made.rows || (!split.rows.empty() && split.rows[i])) return "needs a whole sequence";
    if (split.maps[i].terms != made.map.terms || split.maps[i].stride != 1)
      return "mixes the results of several items";
  }
  return {};
}

ScalarIds Region::Load(const Argument& argument) {
  const auto index = static_cast<int>(recorded_.program.inputs.size());
  recorded_.program.inputs.push_back(argument);
  const std::vector<double>* numbers = nullptr;
  if (known_ != nullptr && known_->contains(argument.value) && !argument.rows &&
      argument.map.stride == 1 && std::ssize(known_->at(argument.value)) == argument.size)
    numbers = &known_->at(argument.value);
  const ScalarOp load = argument.rows ? ScalarOp::kLoadRow : ScalarOp::kLoad;
  ScalarIds ids;
  for (int e = 0; e < argument.size; ++e) {
    ids.push_back(numbers != nullptr && !std::isnan((*numbers)[e])
                      ? recorder_.Constant((*numbers)[e])
                      : recorder_.Append({.op = load, .target = index, .element = e}));
  }
  return ids;
}

const ScalarIds& Region::Read(ValueId root, const ItemMap& map) {
  if (const auto result = results_.find(root); result != results_.end()) return result->second.ids;
  const auto [entry, is_new] = inputs_.try_emplace({root, map});
  if (!is_new) return entry->second;
  const ValueInfo& value = graph_[root];
  const int64_t blocks = map.BlockOf(recorded_.items - 1) + 1;
  if (auto constants = map.stride == 1 ? RecordConstant(value, blocks) : std::nullopt)
    return entry->second = *std::move(constants);
  return entry->second =
             Load({root, value.type.dtype, static_cast<int>(NumbersIn(value.type) / blocks), map});
}

absl::Status Region::Add(int position, const SplitNode& split) {
  const Node& node = graph_.nodes[position];
  const NodeWork& work = split.work;
  recorder_.node = position;
  std::vector<ScalarIds> rows(work.operands.size());
  ItemInputs operands;
  for (size_t i = 0; i < work.operands.size(); ++i) {
    const ValueId root = roots_[work.operands[i].value];
    if (!split.rows.empty() && split.rows[i]) {
      rows[i] =
          Load({root, graph_[root].type.dtype, split.rows[i]->size, split.maps[i], split.rows[i]});
    }
    operands.emplace_back(rows[i].empty() ? Read(root, split.maps[i]) : rows[i]);
    if (!split.maps[i].is_uniform()) recorded_.unfused_traffic += std::ssize(operands.back());
  }
  COFACTOR_ASSIGN_OR_RETURN(std::vector<ScalarIds> results,
                            RecordNode(graph_, node, split, operands));
  for (size_t i = 0; i < results.size(); ++i) {
    const ValueId output = node.outputs[i];
    const auto size = static_cast<int>(results[i].size());
    recorded_.unfused_traffic += size;
    results_[output] = {split.outputs.empty() ? Argument{output, graph_[output].type.dtype, size}
                                              : split.outputs[i],
                        std::move(results[i]), recorder_.last_loop()};
  }
  recorded_.is_flat &= work.is_flat;
  ++recorded_.nodes;
  nodes_.push_back(position);
  return absl::OkStatus();
}

absl::StatusOr<RecordedRegion> Region::Finish(absl::FunctionRef<bool(ValueId)> is_wanted) && {
  ItemProgram& program = recorded_.program;
  for (const auto& [value, result] : results_) {
    if (!is_wanted(value)) continue;
    const auto argument = static_cast<int>(program.outputs.size());
    program.outputs.push_back(result.argument);
    for (int e = 0; const ScalarId id : result.ids) {
      if (result.argument.rows) {
        recorder_.AppendToLoop(result.loop, {ScalarOp::kStoreRow, {id, -1, -1, -1}, argument, e++});
        continue;
      }
      recorder_.Append({ScalarOp::kStore, {id, -1, -1, -1}, argument, e++});
      if (known_ != nullptr) (*known_)[value].push_back(recorder_.NumberOf(id));
    }
  }
  recorder_.Finish();
  COFACTOR_RETURN_IF_ERROR(
      Annotate(Check(program), "the region from " + graph_.nodes[nodes_.front()].Describe()));
  return std::move(recorded_);
}

}  // namespace cofactor::fusion
