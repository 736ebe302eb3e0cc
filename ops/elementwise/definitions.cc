#include "cofactor/ops/elementwise/broadcast_rule.h"
#include "cofactor/ops/register.h"

namespace cofactor {
namespace {

absl::Status IdentityRule(ShapeContext& context) {
  context.output(0).elements = context.input(0).elements;
  return context.SetDims(context.dims(0));
}

absl::Status CastRule(ShapeContext& context) {
  return context.output(0).type.dtype == kInt64 ? IdentityRule(context) : BroadcastRule(context);
}

absl::StatusOr<DType> CastType(DType /*from*/, const Node& node) {
  for (const DType dtype : kAllTypes.List()) {
    if (dtype == node.Int("to")) return dtype;
  }
  return Unsupported("a cast to ONNX's type ", node.Int("to"), " is not supported");
}

}  // namespace

void DefineElementwiseOps(Registry& registry) {
  const auto define = [&](std::initializer_list<const char*> names, TypeSet types,
                          const std::vector<InputDef>& inputs, const OutputDef& result = {"Y"}) {
    for (const char* name : names) {
      Define(registry, {.name = name,
                        .types = types,
                        .inputs = inputs,
                        .outputs = {result},
                        .shape_rule = BroadcastRule});
    }
  };
  const std::vector<InputDef> unary = {{"X"}};
  const std::vector<InputDef> binary = {{"A"}, {"B"}};
  const OutputDef truth = {"Y", kBool};
  define({"Exp", "Log", "Sqrt"}, kInexactTypes, unary);
  define({"Neg"}, kNumberTypes, unary);
  define({"Abs"}, kNumberTypes, unary, {.name = "Y", .from_type = RealTypeOf});
  define({"Sign"}, kRealTypes, unary);
  define({"Not"}, kBool, unary);
  define({"Add", "Sub", "Mul", "Div"}, kNumberTypes, binary);
  define({"Less", "Greater"}, kRealTypes, binary, truth);
  define({"Equal"}, kAllTypes, binary, truth);
  define({"And", "Or"}, kBool, binary);
  define({"Where"}, kAllTypes, {{"condition", kBool}, {"X"}, {"Y"}});

  Define(registry, {.name = "Identity",
                    .types = kAllTypes,
                    .inputs = unary,
                    .shape_rule = IdentityRule,
                    .aliases_input = true});
  Define(registry, {.name = "Cast",
                    .types = kAllTypes,
                    .inputs = unary,
                    .attributes = {{"to", 0}},
                    .required_attributes = {"to"},
                    .shape_rule = CastRule,
                    .type_rule = CastType});
}

}  // namespace cofactor
