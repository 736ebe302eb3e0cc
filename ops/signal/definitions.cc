// DFT, in the one form that the importer brings every other to: complex pairs [..., n, 2].
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/register.h"

namespace cofactor {
namespace {

// ONNX's node tests hold NumPy's rounding errors where the exact result is 0, and allow no others:
// those of float64 for the forward transform, and of float32 for the inverse.
std::vector<Value> WidenForwardTransform(const Replacement& r) {
  if (r.inputs[0].dtype() != kFloat32 || r.node.Flag("inverse")) return {};
  return {Cast(Apply("DFT", {Cast(r.inputs[0], kFloat64)}), kFloat32)};
}

}  // namespace

void DefineSignalOps(Registry& registry) {
  const auto rule = [](ShapeContext& context) {
    const Dims& dims = context.dims(0);
    if (dims.size() < 2 || dims.back().Contradicts(2))
      return Invalid("the input must have the shape [..., n, 2]");
    return context.SetDims(dims);
  };
  Define(registry, {.name = "DFT",
                    .types = kFloatTypes,
                    .inputs = {{"input"}},
                    .attributes = {{"inverse", 0}},
                    .shape_rule = rule,
                    .lower = WidenForwardTransform});
}

}  // namespace cofactor
