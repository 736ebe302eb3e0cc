#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/elementwise/rules.h"
#include "cofactor/ops/register.h"

namespace cofactor {
namespace {

absl::Status PairsToComplexRule(ShapeContext& context) {
  const Dims& dims = context.dims(0);
  if (dims.empty() || dims.back().Contradicts(2))
    return Invalid("its last dimension must be 2, for the real and imaginary parts");
  return context.SetDims({dims.begin(), dims.end() - 1});
}

absl::Status ComplexToPairsRule(ShapeContext& context) {
  Dims dims = context.dims(0);
  dims.emplace_back(2);
  return context.SetDims(dims);
}

// No complex type has 16-bit parts.
std::vector<Value> LowerViewOfHalves(const Replacement& r) {
  if (!kHalfTypes.Has(r.inputs[0].dtype())) return {};
  return {ViewAsComplex(Cast(r.inputs[0], kFloat32))};
}

std::vector<Value> LowerForRealInput(const Replacement& r) {
  const Value x = r.inputs[0];
  if (kComplexTypes.Has(x.dtype())) return {};
  return {Cast(Apply(r.node.op->name, {Cast(x, ComplexTypeOf(x.dtype()))}), x.dtype())};
}

}  // namespace

void DefineComplexOps(Registry& registry) {
  const std::string domain(kLinalgDomain);
  const OutputDef real = {.name = "Y", .from_type = RealTypeOf};
  const OutputDef complex = {.name = "Z", .from_type = ComplexTypeOf};
  Define(registry, {.name = "ViewAsComplex",
                    .domain = domain,
                    .types = kFloatTypes,
                    .inputs = {{"X"}},
                    .outputs = {complex},
                    .shape_rule = PairsToComplexRule,
                    .lower = LowerViewOfHalves,
                    .aliases_input = true});
  Define(registry, {.name = "ViewAsReal",
                    .domain = domain,
                    .types = kComplexTypes,
                    .inputs = {{"Z"}},
                    .outputs = {real},
                    .shape_rule = ComplexToPairsRule,
                    .aliases_input = true});
  Define(registry, {.name = "Complex",
                    .domain = domain,
                    .types = kFloatTypes,
                    .inputs = {{"re"}, {"im"}},
                    .outputs = {complex},
                    .shape_rule = BroadcastRule,
                    .batch_rule = EachElement,
                    .item_rule = ElementwiseWork,
                    .lower = ScalarsForUniformConstants});
  for (const auto& [name, output] :
       {std::pair("Real", real), {"Imag", real}, {"Angle", real}, {"Conj", {"Y"}}}) {
    Define(registry, {.name = name,
                      .domain = domain,
                      .types = kInexactTypes,
                      .inputs = {{"Z"}},
                      .outputs = {output},
                      .shape_rule = BroadcastRule,
                      .batch_rule = EachElement,
                      .item_rule = ElementwiseWork,
                      .lower = LowerForRealInput});
  }
}

}  // namespace cofactor
