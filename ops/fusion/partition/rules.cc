#include "cofactor/ops/fusion/partition/rules.h"

#include "cofactor/ops/batch.h"
#include "cofactor/runtime/graph/registry.h"

namespace cofactor::fusion {
namespace {

// Whether a region reads the input. Constant sizes, axes and indices are for the item rule alone.
bool IsOperand(const NodeView& view, size_t i) {
  const InputDef& input = view.node().op->input(i);
  return view.has(i) && !input.by_value &&
         !(input.types.Has(kInt64) && view.input(i).constant.defined());
}

absl::StatusOr<DType> PrecisionOf(const NodeView& view, Integers integers) {
  DType precision = kNoType;
  const size_t inputs = view.num_inputs();
  for (size_t i = 0; i < inputs + view.node().outputs.size(); ++i) {
    if (i < inputs && !IsOperand(view, i)) continue;
    const TensorType& type = (i < inputs ? view.input(i) : view.output(i - inputs)).type;
    const DType dtype = RealTypeOf(type.dtype);
    if (Product(*type.shape()) == 0) return Unsupported("has an empty tensor");
    if (dtype == kBool || dtype == kInt32 || (dtype == kInt64 && integers == Integers::kTaken))
      continue;
    if (dtype != kFloat32 && dtype != kFloat64) return Unsupported("works on ", NameOf(dtype));
    if (precision != kNoType && precision != dtype) return Unsupported("changes the precision");
    precision = dtype;
  }
  return precision;
}

bool IsFlat(const NodeView& view, const NodeWork& work) {
  const auto is_flat = [&](const NodeWork::Operand& operand) {
    const int64_t size = Product(view.shape(operand.input));
    return !kComplexTypes.Has(view.input(operand.input).type.dtype) &&
           size == Product(operand.outer) && (operand.outer == work.outer || size == 1);
  };
  return work.kind == MatrixWork::kNone && work.outer == view.output_shape() &&
         !kComplexTypes.Has(view.output().type.dtype) &&
         std::ranges::all_of(work.operands, is_flat);
}

}  // namespace

std::optional<NodeBatch> BatchOfNode(const Graph& graph, const Node& node) {
  if (!node.op->batch_rule || node.outputs.empty()) return {};
  const NodeView view(graph, node);
  const std::optional<ItemRanks> ranks = node.op->batch_rule(view);
  if (!ranks || ranks->inputs.empty()) return {};
  NodeBatch batch{.sizes = BatchOf(view.output_shape(), ranks->output), .work = ranks->work};
  const size_t rank = batch.sizes.size();
  for (size_t i = 1; i < node.outputs.size(); ++i) {
    if (std::ranges::mismatch(batch.sizes, view.output_shape(i)).in1 != batch.sizes.end())
      return {};
  }
  const auto broadcasts = [](int64_t own, int64_t whole) { return own == whole || own == 1; };
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Shape own = view.has(i) ? BatchOf(view.shape(i), ranks->input(i)) : Shape();
    if (own.size() > rank) return {};
    batch.inputs.push_back(WithRank(own, rank));
    if (!std::ranges::equal(batch.inputs.back(), batch.sizes, broadcasts)) return {};
  }
  return batch;
}

MainBatch::MainBatch(const Graph& graph) {
  for (const GraphInput& input : graph.inputs) {
    const Shape shape = KnownShapeOf(graph, input.value);
    if (!shape.empty()) rank = std::max(rank, {MatrixWork::kNone, Product(shape), Shape{shape[0]}});
  }
  if (const Shape& first = std::get<Shape>(rank); !first.empty()) rows = first[0];
  for (const Node& node : graph.nodes) {
    for (const auto& [name, subgraph] : node.Subgraphs()) {
      const MainBatch inner(*subgraph);
      if (std::get<MatrixWork>(inner.rank) != MatrixWork::kNone) rank = std::max(rank, inner.rank);
    }
    const auto ranks = node.op->batch_rule ? node.op->batch_rule({graph, node}) : std::nullopt;
    if (!ranks || ranks->work == MatrixWork::kNone) continue;
    const Shape matrices =
        KnownShapeOf(graph, ranks->work == MatrixWork::kProduct ? node.outputs[0] : node.inputs[0]);
    if (Product(BatchOf(matrices)) > 1)
      rank = std::max(rank, {ranks->work, Product(matrices), BatchOf(matrices)});
  }
  sizes = std::get<Shape>(rank);
}

absl::StatusOr<NodeWork> WorkOf(const Graph& graph, const Node& node, DeviceKind device,
                                Parts parts, Integers integers) {
  if (!node.op->item_rule) return Unsupported("has no item rule");
  const NodeView view(graph, node);
  if (Registry::Default().IsOverridden(*node.op, device, view.dtype()))
    return Unsupported("has a kernel that was overridden");
  COFACTOR_ASSIGN_OR_RETURN(const DType precision, PrecisionOf(view, integers));
  const std::optional<NodeBatch> batch = BatchOfNode(graph, node);
  if (!batch) return Unsupported("has no batch that all its outputs share");
  std::optional<ItemWork> item = node.op->item_rule(view);
  if (!item) return Unsupported("has no item rule for these types and sizes");

  const bool by_columns = parts == Parts::kColumnsIfPossible && item->by_columns;
  ItemCode& code = by_columns ? *item->by_columns : item->code;
  NodeWork work{.outer = batch->sizes,
                .precision = precision,
                .record = std::move(code.record),
                .cost = code.cost,
                .kind = batch->work,
                .routine = std::move(item->routine),
                .fills_vectors = item->fills_vectors,
                .has_loop = item->has_loop,
                .drops_zeros = batch->work != MatrixWork::kNone || node.is_derivative};
  if (code.parts > 1) work.outer.push_back(code.parts);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!IsOperand(view, i)) continue;
    Shape outer = batch->inputs[i];
    if (code.parts > 1) outer.push_back(i == 0 ? code.parts : 1);
    work.operands.push_back({i, node.inputs[i], outer, by_columns && i == 0 ? code.parts : 1});
  }
  work.is_flat = IsFlat(view, work);
  return work;
}

}  // namespace cofactor::fusion
