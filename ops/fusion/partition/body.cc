#include "cofactor/ops/fusion/partition/body.h"

#include "cofactor/ops/fusion/ir/recorder.h"
#include "cofactor/ops/fusion/partition/control.h"
#include "cofactor/ops/fusion/partition/record_node.h"

namespace cofactor::fusion {

Share Surroundings::ShareOf(const TensorType& type) const {
  int64_t leading = 1;
  for (const Dim& dim : *type.dims) {
    if (leading < items) leading *= *dim.size;
  }
  return leading % items == 0 ? kOwn : kWhole;
}

int64_t Surroundings::SizeOf(const TensorType& type, Share share) const {
  return NumbersIn(type) / (share == kOwn ? items : 1);
}

bool Surroundings::CanHold(DType dtype) const {
  return RealTypeOf(dtype) == precision || dtype == kBool || kIndexTypes.Has(dtype);
}

Body::Body(Subgraph graph, std::vector<std::optional<Share>> outputs, const Surroundings& around)
    : graph_(std::move(graph)),
      outputs_(std::move(outputs)),
      items_(around.items),
      precision_(around.precision),
      costs_(around.costs),
      wanted_(graph_->values.size()) {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i]) wanted_[graph_->outputs[i].value][*outputs_[i]] = true;
  }
  for (const Node& node : graph_->nodes | std::views::reverse) {
    bool runs = false;
    for (const Share share : {kOwn, kWhole}) {
      // A loop or a branch decides the shares of its results itself.
      if (std::ranges::any_of(node.outputs, [&](ValueId id) { return wanted_[id][share]; }) &&
          (!runs || node.op->control == nullptr))
        runs = AddStep(node, share) || runs;
    }
    if (node.check && !runs && !AddStep(node, kOwn) && !AddStep(node, kWhole))
      steps_.push_back({&node, kOwn, {}});
  }
}

absl::StatusOr<SplitNode> Body::Split(const Node& node, Share share) const {
  if (node.op->control != nullptr)
    return SplitNestedControlFlow(*graph_, node, {items_, precision_, costs_});
  COFACTOR_ASSIGN_OR_RETURN(const NodeWork work,
                            WorkOf(*graph_, node, costs_.device, Parts::kRows, Integers::kTaken));
  if (work.precision != kNoType && work.precision != precision_)
    return Unsupported("works in another precision");
  std::optional<SplitNode> split = SplitInto(work, share == kOwn ? items_ : 1);
  const auto is_plain = [](const ItemMap& map) { return map.is_dense() || map.is_uniform(); };
  if (!split || !std::ranges::all_of(split->maps, is_plain))
    return Unsupported("does not keep the ", items_, " items of the batch apart");
  if (share == kWhole && CostOfItem(*split) > costs_.max_item_cost(1, work.drops_zeros))
    return Unsupported("works on the whole batch");
  if (std::cmp_greater(CostOfItem(*split), costs_.max_loop_instructions))
    return Unsupported("has too much work for one item");
  return *std::move(split);
}

bool Body::AddStep(const Node& node, Share share) {
  if (KeepsNumbers(*graph_, node) && !node.check) {
    wanted_[node.inputs[0]][share] = true;
    steps_.push_back({&node, share, {}});
    return true;
  }
  absl::StatusOr<SplitNode> split = Split(node, share);
  if (!split.ok()) {
    if (obstacle_.empty()) obstacle_ = absl::StrCat(node.Describe(), " ", split.status().message());
    return false;
  }
  constexpr int kCostOfChecks = 8;  // around arithmetic on integers
  const bool on_integers = graph_->ElementType(node) == kInt64;
  cost_ += CostOfItem(*split) * (on_integers ? kCostOfChecks : 1);
  const Step& step = steps_.emplace_back(&node, share, *std::move(split));
  for (size_t i = 0; i < step.split->maps.size(); ++i)
    wanted_[step.split->work.operands[i].value][ShareOfOperand(step, i)] = true;
  return true;
}

Share Body::ShareOfOperand(const Step& step, size_t operand) const {
  if (items_ == 1) return kOwn;
  return step.split->items > 1 && step.split->maps[operand].is_dense() ? kOwn : kWhole;
}

std::vector<ScalarIds> Body::Record(const std::vector<Shares>& inputs) const {
  Recorder& recorder = Recorder::Current();
  const Graph& graph = *graph_;
  const Surroundings around{items_, precision_, costs_};
  std::vector<Shares> values(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i].value] = inputs[i];
  // Empty if it is unknown.
  const auto read = [&](ValueId id, Share share) -> const ScalarIds& {
    ScalarIds& ids = values[id][share];
    if (ids.empty() && around.CanHold(graph[id].type.dtype))
      ids = RecordConstant(graph[id], share == kOwn ? items_ : 1).value_or(ids);
    return ids;
  };
  const auto read_or_unknown = [&](ValueId id, Share share) -> const ScalarIds& {
    if (read(id, share).empty())
      values[id][share].resize(around.SizeOf(graph[id].type, share), recorder.Unknown());
    return values[id][share];
  };
  for (const Step& step : steps_ | std::views::reverse) {
    const Node& node = *step.node;
    if (!step.split) {
      if (node.check) recorder.Check(recorder.Unknown());
      if (!node.check) values[node.outputs[0]][step.share] = read(node.inputs[0], step.share);
      continue;
    }
    ItemInputs operands;
    for (const NodeWork::Operand& operand : step.split->work.operands)
      operands.emplace_back(read_or_unknown(operand.value, ShareOfOperand(step, operands.size())));
    absl::StatusOr<std::vector<ScalarIds>> results = RecordNode(graph, node, *step.split, operands);
    if (!results.ok()) recorder.Check(recorder.Unknown());
    for (size_t i = 0; results.ok() && i < results->size(); ++i) {
      const std::vector<Argument>& own = step.split->outputs;
      const Share share = own.empty() ? step.share : (own[i].map.is_dense() ? kOwn : kWhole);
      values[node.outputs[i]][share] = std::move((*results)[i]);
    }
  }
  std::vector<ScalarIds> results(outputs_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i]) results[i] = read_or_unknown(graph.outputs[i].value, *outputs_[i]);
  }
  return results;
}

}  // namespace cofactor::fusion
