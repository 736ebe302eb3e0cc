#include "cofactor/ops/fusion/partition/region.h"

namespace cofactor::fusion {

bool Region::Accepts(const SplitNode& split) const {
  if (split.items != items_ || (split.precision != kNoType && split.precision != program_.dtype))
    return false;
  for (size_t i = 0; i < split.maps.size(); ++i) {
    const ValueId value = split.form.operands[i].value;
    // No item may read another's result.
    if (results_.contains(roots_[value]) && !split.maps[i].is_dense()) return false;
  }
  return true;
}

const ScalarIds& Region::Read(ValueId root, const ItemMap& map) {
  const auto [entry, is_new] = scalars_.try_emplace({root, map});
  ScalarIds& ids = entry->second;
  if (!is_new) return ids;
  const ValueInfo& value = graph_[root];
  const DType dtype = value.type.dtype;
  const int64_t blocks = map.BlockOf(items_ - 1) + 1;
  const auto size = static_cast<int>(Product(*value.type.shape()) * PartsIn(dtype) / blocks);
  if (value.constant.defined() && blocks == 1) {
    if (const auto wide = value.constant.As(kComplexTypes.Has(dtype) ? kComplex128 : kFloat64);
        wide.ok()) {
      for (const double number : std::span(static_cast<const double*>(wide->data()), size))
        ids.push_back(recorder_.Constant(number));
      return ids;
    }
  }
  const auto argument = static_cast<int>(program_.inputs.size());
  program_.inputs.push_back({root, dtype, size, map});
  for (int e = 0; e < size; ++e)
    ids.push_back(recorder_.Append({.op = ScalarOp::kLoad, .target = argument, .element = e}));
  return ids;
}

void Region::Add(int node, const SplitNode& split) {
  const NodeForm& form = split.form;
  Blocks whole;
  for (size_t i = 0; i < form.operands.size(); ++i) {
    whole.emplace_back(Read(roots_[form.operands[i].value], split.maps[i]));
    if (!split.maps[i].is_uniform()) traffic_ += std::ssize(whole.back());
  }
  const std::vector<ValueId>& outputs = graph_.nodes[node].outputs;
  std::vector<ScalarIds> results(outputs.size());
  Blocks blocks = whole;
  for (int64_t position = 0; position < Product(form.outer); ++position) {
    for (size_t i = 0; i < blocks.size(); ++i) {
      const Shape& outer = form.operands[i].outer;
      const size_t size = whole[i].size() / Product(outer);
      blocks[i] = whole[i].subspan(BroadcastOffset(position, form.outer, outer) * size, size);
    }
    form.record(blocks, results);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    traffic_ += std::ssize(results[i]);
    results_.insert(outputs[i]);
    scalars_[{outputs[i], {}}] = std::move(results[i]);
  }
  is_flat_ &= form.is_flat;
  nodes_.push_back(node);
}

ItemProgram Region::Finish(absl::FunctionRef<bool(ValueId)> is_wanted) && {
  for (const int node : nodes_) {
    for (const ValueId output : graph_.nodes[node].outputs) {
      if (!is_wanted(output)) continue;
      const ScalarIds& ids = scalars_.at({output, {}});
      const auto argument = static_cast<int>(program_.outputs.size());
      program_.outputs.push_back({output, graph_[output].type.dtype, static_cast<int>(ids.size())});
      for (int e = 0; e < std::ssize(ids); ++e)
        recorder_.Append({ScalarOp::kStore, {ids[e], -1, -1, -1}, argument, e});
    }
  }
  program_.code = Schedule(program_.code);
  return std::move(program_);
}

}  // namespace cofactor::fusion
