#include <numeric>

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/nn/nn.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

absl::Status NormalizationRule(ShapeContext& context) {
  const Dims& dims = context.dims(0);
  COFACTOR_RETURN_IF_ERROR(NormalizeAxis(context.node().Int("axis"), dims.size()).status());
  for (size_t i = 1; i < context.num_inputs(); ++i) {
    if (!context.has(i)) continue;
    COFACTOR_ASSIGN_OR_RETURN(const Dims both, Broadcast(dims, context.dims(i)));
    if (!std::ranges::equal(both, dims, std::not_fn(&Dim::Contradicts)))
      return Invalid(context.node().op->input(i).name, " is larger than X");
  }
  return context.SetDims(dims);
}

ItemRanks NormalizationBatch(const NodeView& view) {
  const int row = view.rank(0) - view.axis();
  return {{row}, row};
}

// The kernels work along the last axis.
std::vector<Value> LowerSoftmax(const Replacement& r) {
  const Value x = r.inputs[0];
  const int axis = *NormalizeAxis(r.node.Int("axis"), x.rank());
  if (r.device == DeviceKind::kGeneratedC) {
    const Value shifted = x - Max(x, {axis}, true);
    const Value weights = Exp(shifted);
    const Value total = Sum(weights, {axis}, true);
    return {r.node.op->name == "Softmax" ? weights / total : shifted - Log(total)};
  }
  if (axis == x.rank() - 1) return {};
  return {MoveAxis(Apply(r.node.op->name, {MoveAxis(x, axis, -1)}), -1, axis)};
}

// The kernel takes a scale and a bias with one element for each of a row.
std::vector<Value> LowerLayerNormalization(const Replacement& r) {
  const Value x = r.inputs[0];
  const Shape shape = x.shape();
  const Ints axes = AxesFrom(r.node.Int("axis"), x.rank());
  const Shape row(shape.end() - std::ssize(axes), shape.end());
  const Value scale = r.inputs[1];
  const Value bias = r.inputs[2];
  const bool has_kernel = r.device != DeviceKind::kGeneratedC;
  if (has_kernel && scale.shape() == row && (!bias || bias.shape() == row)) return {};
  const Value ones = Expand(ScalarLike(x, 1), r.builder.Vector(row));
  const Moments moments(x, axes);
  const Value scaled =
      (has_kernel ? Apply("LayerNormalization", {x, ones}, r.node.attributes)
                  : moments.deviations / Sqrt(moments.variance + r.node.Get<double>("epsilon"))) *
      scale;
  return {bias ? scaled + bias : scaled};
}

}  // namespace

Moments::Moments(Value x, const Ints& axes)
    : mean(Mean(x, axes, true)),
      deviations(x - mean),
      variance(Mean(deviations * deviations, axes, true)) {}

Ints AxesFrom(int64_t first, int rank) {
  Ints axes(first < 0 ? -first : rank - first);
  std::iota(axes.begin(), axes.end(), -std::ssize(axes));
  return axes;
}

void DefineNnOps(Registry& registry) {
  for (const char* name : {"Softmax", "LogSoftmax"}) {
    Define(registry, {.name = name,
                      .types = kFloatTypes,
                      .inputs = {{"input"}},
                      .attributes = {{"axis", -1}},
                      .shape_rule = NormalizationRule,
                      .batch_rule = NormalizationBatch,
                      .lower = LowerSoftmax});
  }
  Define(registry, {.name = "LayerNormalization",
                    .types = kFloatTypes,
                    .inputs = {{"X"}, {"Scale"}, {.name = "B", .optional = true}},
                    .attributes = {{"axis", -1}, {"epsilon", double{1e-5F}}},
                    .shape_rule = NormalizationRule,
                    .batch_rule = NormalizationBatch,
                    .lower = LowerLayerNormalization});
}

}  // namespace cofactor
