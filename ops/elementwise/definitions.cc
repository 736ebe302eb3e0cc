#include "cofactor/ops/register.h"

namespace cofactor {
namespace {

absl::Status BroadcastRule(ShapeContext& context) {
  Dims dims;
  for (size_t i = 0; i < context.num_inputs(); ++i) {
    COFACTOR_ASSIGN_OR_RETURN(dims, Broadcast(dims, context.dims(i)));
  }
  return context.SetDims(dims);
}

absl::Status IdentityRule(ShapeContext& context) {
  context.output(0).elements = context.input(0).elements;
  return context.SetDims(context.dims(0));
}

absl::Status CastRule(ShapeContext& context) {
  return context.output(0).type.dtype == kInt64 ? IdentityRule(context) : BroadcastRule(context);
}

absl::StatusOr<DType> CastType(DType /*from*/, const Node& node) {
  for (const DType dtype : (kRealTypes | kBool).List()) {
    if (dtype == node.Int("to")) return dtype;
  }
  return Unsupported("a cast to ONNX's type ", node.Int("to"), " is not supported");
}

}  // namespace

void DefineElementwiseOps(Registry& registry) {
  const auto define = [&](std::initializer_list<const char*> names, TypeSet types,
                          const std::vector<InputDef>& inputs, DType result = kNoType) {
    for (const char* name : names) {
      Define(registry, {.name = name,
                        .types = types,
                        .inputs = inputs,
                        .outputs = {{"Y", result}},
                        .shape_rule = BroadcastRule});
    }
  };
  const std::vector<InputDef> unary = {{"X"}};
  const std::vector<InputDef> binary = {{"A"}, {"B"}};
  define({"Exp", "Log", "Sqrt"}, kFloatTypes, unary);
  define({"Neg", "Abs", "Sign"}, kRealTypes, unary);
  define({"Not"}, kBool, unary);
  define({"Add", "Sub", "Mul", "Div"}, kRealTypes, binary);
  define({"Less", "Greater"}, kRealTypes, binary, kBool);
  define({"Equal"}, kRealTypes | kBool, binary, kBool);
  define({"And", "Or"}, kBool, binary);
  define({"Where"}, kRealTypes | kBool, {{"condition", kBool}, {"X"}, {"Y"}});

  Define(registry, {.name = "Identity",
                    .types = kAllTypes,
                    .inputs = unary,
                    .shape_rule = IdentityRule,
                    .aliases_input = true});
  Define(registry, {.name = "Cast",
                    .types = kRealTypes | kBool,
                    .inputs = unary,
                    .attributes = {{"to", 0}},
                    .required_attributes = {"to"},
                    .shape_rule = CastRule,
                    .type_rule = CastType});
}

}  // namespace cofactor
