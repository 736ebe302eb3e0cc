#include "cofactor/ops/reduce/pooling.h"

#include <numeric>

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/register.h"

namespace cofactor {
namespace {

Attributes AttributesOf(const Pooling& how) {
  Attributes attributes = how.steps.ToAttributes();
  attributes["kernel_shape"] = how.window;
  return attributes;
}

absl::Status PoolRule(ShapeContext& context) {
  const Pooling how = Pooling::Of(context.node());
  Dims dims = context.dims(0);
  if (how.window.size() + 2 != dims.size())
    return Invalid("kernel_shape needs an entry for each spatial axis");
  COFACTOR_RETURN_IF_ERROR(how.steps.Check(how.window.size()));
  for (size_t i = 0; i < how.window.size(); ++i) {
    COFACTOR_ASSIGN_OR_RETURN(dims[2 + i], how.steps.Count(i, dims[2 + i], how.window[i]));
  }
  return context.SetDims(dims);
}

std::vector<Value> LowerAveragePool(const Replacement& r) {
  const auto count = static_cast<double>(Product(Pooling::Of(r.node).window));
  return {Apply("SumPool", r.inputs, r.node.attributes) / count};
}

}  // namespace

std::vector<Pooling> Pooling::AxisByAxis() const {
  const Ints ones(window.size(), 1);
  std::vector<Pooling> pools(window.size(), {ones, {ones, ones}});
  for (size_t i = 0; i < window.size(); ++i) {
    pools[i].window[i] = window[i];
    pools[i].steps.strides[i] = steps.strides[i];
    pools[i].steps.dilations[i] = steps.dilations[i];
  }
  return pools;
}

Ints Pooling::axes() const {
  Ints axes(window.size());
  std::iota(axes.begin(), axes.end(), -2 * std::ssize(window));
  return axes;
}

Value MaxPool(Value x, const Pooling& how) { return Apply("MaxPool", {x}, AttributesOf(how)); }
Value AveragePool(Value x, const Pooling& how) {
  return Apply("AveragePool", {x}, AttributesOf(how));
}

void DefinePooling(Registry& registry) {
  OpDef op = {.name = "MaxPool",
              .types = kFloatTypes,
              .inputs = {{"X"}},
              .attributes = AttributesOf(Pooling()),
              .shape_rule = PoolRule,
              .batch_rule = [](const NodeView& view) { return LeadingAxes(view, 2); }};
  Define(registry, op);
  op.name = "AveragePool";
  op.lower = LowerAveragePool;
  Define(registry, op);
  op.name = "SumPool";
  op.domain = kInternalDomain;
  op.lower = {};
  Define(registry, op);
}

}  // namespace cofactor
