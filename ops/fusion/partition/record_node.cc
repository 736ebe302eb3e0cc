#include "cofactor/ops/fusion/partition/record_node.h"

#include "cofactor/ops/batch.h"
#include "cofactor/ops/fusion/ir/recorder.h"

namespace cofactor::fusion {

int64_t NumbersIn(const TensorType& type) { return Product(*type.shape()) * PartsIn(type.dtype); }

absl::StatusOr<std::vector<ScalarIds>> RecordNode(const Graph& graph, const Node& node,
                                                  const SplitNode& split,
                                                  const ItemInputs& operands) {
  Recorder& recorder = Recorder::Current();
  ++recorder.step;
  const NodeWork& work = split.work;
  const ScalarId sparse_zero = recorder.SparseZero();
  const auto is_zero = [&](ScalarId id) { return recorder.NumberOf(id) == 0; };
  std::vector<ScalarIds> sparse(work.drops_zeros ? operands.size() : 0);
  ItemInputs whole = operands;
  size_t inputs = node.inputs.size();
  for (size_t i = 0; i < operands.size(); ++i) {
    inputs = std::max(inputs, work.operands[i].input + 1);
    if (!work.drops_zeros) continue;
    std::ranges::replace_copy_if(operands[i], std::back_inserter(sparse[i]), is_zero, sparse_zero);
    whole[i] = sparse[i];
  }

  std::vector<ScalarIds> results(node.outputs.size());
  ItemInputs blocks(inputs);
  for (int64_t block = 0; block < Product(work.outer); ++block) {
    for (size_t i = 0; const NodeWork::Operand& operand : work.operands) {
      const size_t size = whole[i].size() / Product(operand.outer);
      blocks[operand.input] =
          whole[i++].subspan(BroadcastOffset(block, work.outer, operand.outer) * size, size);
    }
    work.record(blocks, results);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const int64_t size = split.outputs.empty()
                             ? NumbersIn(graph[node.outputs[i]].type) / split.items
                             : split.outputs[i].size;
    if (std::ssize(results[i]) != size || std::ranges::count(results[i], -1) > 0) {
      return Invalid(node.Describe(), ": its item rule must give ", size / Product(work.outer),
                     " numbers for output ", i);
    }
    std::ranges::replace(results[i], sparse_zero, recorder.Constant(0));
  }
  return results;
}

std::optional<ScalarIds> RecordConstant(const ValueInfo& value, int64_t blocks) {
  if (!value.constant.defined()) return {};
  const auto* const bytes = static_cast<const char*>(value.constant.data());
  const size_t block_bytes = value.constant.bytes() / blocks;
  if (!std::equal(bytes + block_bytes, bytes + value.constant.bytes(), bytes)) return {};
  const auto wide = value.constant.As(kComplexTypes.Has(value.type.dtype) ? kComplex128 : kFloat64);
  if (!wide.ok()) return {};
  ScalarIds ids;
  for (const double number :
       std::span(static_cast<const double*>(wide->data()), NumbersIn(value.type) / blocks))
    ids.push_back(Recorder::Current().Constant(number));
  return ids;
}

}  // namespace cofactor::fusion
