#include "cofactor/ops/fusion/partition/region.h"

#include "cofactor/ops/batch.h"

namespace cofactor::fusion {

std::string_view Region::Objection(const SplitNode& split) const {
  if (split.items != recorded_.items) return "has another number of items";
  if (split.work.precision != kNoType && split.work.precision != recorded_.program.dtype)
    return "works in another precision";
  for (size_t i = 0; i < split.maps.size(); ++i) {
    if (results_.contains(roots_[split.work.operands[i].value]) && !split.maps[i].is_dense())
      return "mixes the results of several items";
  }
  return {};
}

const ScalarIds& Region::Read(ValueId root, const ItemMap& map) {
  const auto [entry, is_new] = scalars_.try_emplace({root, map});
  ScalarIds& ids = entry->second;
  if (!is_new) return ids;
  const ValueInfo& value = graph_[root];
  const DType dtype = value.type.dtype;
  const int64_t blocks = map.BlockOf(recorded_.items - 1) + 1;
  const auto size = static_cast<int>(Product(*value.type.shape()) * PartsIn(dtype) / blocks);
  if (value.constant.defined() && blocks == 1) {
    if (const auto wide = value.constant.As(kComplexTypes.Has(dtype) ? kComplex128 : kFloat64);
        wide.ok()) {
      for (const double number : std::span(static_cast<const double*>(wide->data()), size))
        ids.push_back(recorder_.Constant(number));
      return ids;
    }
  }
  const auto argument = static_cast<int>(recorded_.program.inputs.size());
  recorded_.program.inputs.push_back({root, dtype, size, map});
  for (int e = 0; e < size; ++e)
    ids.push_back(recorder_.Append({.op = ScalarOp::kLoad, .target = argument, .element = e}));
  return ids;
}

absl::Status Region::Add(int position, const SplitNode& split) {
  const Node& node = graph_.nodes[position];
  const NodeWork& work = split.work;
  ItemInputs whole;
  for (size_t i = 0; i < work.operands.size(); ++i) {
    whole.emplace_back(Read(roots_[work.operands[i].value], split.maps[i]));
    if (!split.maps[i].is_uniform()) recorded_.unfused_traffic += std::ssize(whole.back());
  }
  std::vector<ScalarIds> results(node.outputs.size());
  ItemInputs blocks(node.inputs.size());
  for (int64_t block = 0; block < Product(work.outer); ++block) {
    for (size_t i = 0; const NodeWork::Operand& operand : work.operands) {
      const size_t size = whole[i].size() / Product(operand.outer);
      blocks[operand.input] =
          whole[i++].subspan(BroadcastOffset(block, work.outer, operand.outer) * size, size);
    }
    work.record(blocks, results);
  }
  for (size_t i = 0; const ValueId output : node.outputs) {
    const TensorType& type = graph_[output].type;
    const int64_t size = Product(*type.shape()) * PartsIn(type.dtype) / split.items;
    if (std::ssize(results[i]) != size || std::ranges::min(results[i]) < 0) {
      return Invalid(node.Describe(), ": its item rule must give ", size / Product(work.outer),
                     " numbers for output ", i);
    }
    recorded_.unfused_traffic += size;
    results_.insert(output);
    scalars_[{output, {}}] = std::move(results[i++]);
  }
  recorded_.is_flat &= work.is_flat;
  ++recorded_.nodes;
  nodes_.push_back(position);
  return absl::OkStatus();
}

absl::StatusOr<RecordedRegion> Region::Finish(absl::FunctionRef<bool(ValueId)> is_wanted) && {
  ItemProgram& program = recorded_.program;
  for (const int node : nodes_) {
    for (const ValueId output : graph_.nodes[node].outputs) {
      if (!is_wanted(output)) continue;
      const ScalarIds& ids = scalars_.at({output, {}});
      const auto argument = static_cast<int>(program.outputs.size());
      program.outputs.push_back({output, graph_[output].type.dtype, static_cast<int>(ids.size())});
      for (int e = 0; e < std::ssize(ids); ++e)
        recorder_.Append({ScalarOp::kStore, {ids[e], -1, -1, -1}, argument, e});
    }
  }
  program.code = Schedule(program.code);
  COFACTOR_RETURN_IF_ERROR(
      Annotate(Check(program), "the region from " + graph_.nodes[nodes_.front()].Describe()));
  return std::move(recorded_);
}

}  // namespace cofactor::fusion
