#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/elementwise/functions.h"
#include "cofactor/ops/elementwise/rules.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/shape.h"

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

absl::StatusOr<DType> BitCastType(DType from, const Node& node) {
  COFACTOR_ASSIGN_OR_RETURN(const DType to, CastType(from, node));
  if (SizeOf(from) == SizeOf(to) && to != kBool) return to;
  return Invalid("the bits of ", NameOf(from), " cannot be read as ", NameOf(to));
}

// Also follows arithmetic on sizes, as far as they are known and too small to overflow.
template <class Function>
absl::Status SizeArithmeticRule(ShapeContext& context) {
  COFACTOR_RETURN_IF_ERROR(BroadcastRule(context));
  const std::optional<Dims>& a = context.input(0).elements;
  const std::optional<Dims>& b = context.input(1).elements;
  if (!a || !b || context.output(0).type.dtype != kInt64) return absl::OkStatus();
  const auto is_small = [](const Dim& x) { return x.size > INT32_MIN && x.size < INT32_MAX; };
  Dims& result = context.output(0).elements.emplace(a->size() == 1 ? b->size() : a->size());
  for (size_t i = 0; i < result.size(); ++i) {
    const Dim& x = (*a)[i % a->size()];
    const Dim& y = (*b)[i % b->size()];
    if (is_small(x) && is_small(y)) result[i] = Function::Apply(*x.size, *y.size);
  }
  return absl::OkStatus();
}

// The kernel is C's remainder.
std::vector<Value> LowerMod(const Replacement& r) {
  if (r.node.Flag("fmod")) return {};
  const Value divisor = r.inputs[1];
  const Value rest = Apply("Mod", r.inputs, {{"fmod", 1}});
  const Value result = Where(Less(Sign(rest) * Sign(divisor), 0), rest + divisor, rest);
  if (kIntegerTypes.Has(rest.dtype())) return {result};
  return {Where(Equal(rest, 0), Sign(divisor) * 0, result)};  // a zero has the divisor's sign too
}

// The opset that files are written in lacks these two.
std::vector<Value> Expm1ByTanh(const Replacement& r) {
  const Value x = Cast(r.inputs[0], ComputedTypeOf(r.inputs[0].dtype()));
  const Value is_small = Less(Abs(x), 1);
  const Value small = Where(is_small, x, 0);
  return {
      Cast(Where(is_small, Tanh(small / 2) * (Exp(small) + 1), Exp(x) - 1), r.inputs[0].dtype())};
}

// log(1 + x), less the effect of the rounding in 1 + x.
std::vector<Value> Log1pByLog(const Replacement& r) {
  const Value x = Cast(r.inputs[0], ComputedTypeOf(r.inputs[0].dtype()));
  const Value small = Where(Less(Abs(x), 0.5), x, 0);
  return {Cast(Log(x + 1) - (small + 1 - 1 - small) / (small + 1), r.inputs[0].dtype())};
}

// The usual constant exponents need no logarithm.
std::vector<Value> LowerPow(const Replacement& r) {
  const Value x = r.inputs[0];
  const Tensor constant = r.inputs[1].info().constant;
  if (!constant.defined() || constant.size() != 1 || r.inputs[1].rank() > x.rank()) return {};
  const auto exponent = constant.As(kComplex128)->values<std::complex<double>>()[0];
  if (exponent == 1.0) return {x};
  if (exponent == 2.0) return {x * x};
  if (exponent == 3.0) return {x * x * x};
  if (exponent == -1.0) return {1 / x};
  if (exponent == 0.5) return {Sqrt(x)};
  return {};
}

}  // namespace

std::vector<Value> ScalarsForUniformConstants(const Replacement& r) {
  const auto is_full = [&](Value x) {
    return !x.info().constant.defined() && x.info().type.shape() == r.outputs[0].type.shape();
  };
  if (std::ranges::none_of(r.inputs, is_full)) return {};
  for (size_t i = 0; i < r.inputs.size(); ++i) {
    const Tensor constant = r.inputs[i].info().constant;
    if (!constant.defined() || constant.size() < 2) continue;
    const auto* const bytes = static_cast<const char*>(constant.data());
    const size_t width = SizeOf(constant.dtype());
    if (!std::equal(bytes + width, bytes + constant.bytes(), bytes)) continue;
    std::vector<Value> inputs = r.inputs;
    inputs[i] = Reshape(Slice(Reshape(inputs[i], Shape{-1}), 0, 0, 1), Shape());
    return ApplyAll(r.node.op->name, inputs, r.node.attributes);
  }
  return {};
}

void DefineElementwiseOps(Registry& registry) {
  const auto add = [&](OpDef op) {
    op.batch_rule = EachElement;
    op.item_rule = ElementwiseWork;
    if (!op.lower) op.lower = ScalarsForUniformConstants;
    Define(registry, std::move(op));
  };
  const auto define = [&](std::initializer_list<const char*> names, TypeSet types,
                          const std::vector<InputDef>& inputs, const OutputDef& result = {"Y"},
                          absl::Status(*shape_rule)(ShapeContext&) = BroadcastRule) {
    for (const char* name : names) {
      add({.name = name,
           .types = types,
           .inputs = inputs,
           .outputs = {result},
           .shape_rule = shape_rule});
    }
  };
  const std::vector<InputDef> unary = {{"X"}};
  const std::vector<InputDef> binary = {{"A"}, {"B"}};
  const OutputDef truth = {"Y", kBool};
  define({"Exp", "Log", "Sqrt"}, kInexactTypes, unary);
  define({"Floor", "Round", "Erf", "Relu", "Sigmoid", "Softplus", "Gelu"}, kFloatTypes, unary);
  define({"Sin", "Cos", "Asin", "Acos", "Atan"}, kFloatTypes, unary);
  define({"Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"}, kFloatTypes, unary);
  define({"Neg"}, kNumberTypes, unary);
  define({"Abs"}, kNumberTypes, unary, {.name = "Y", .from_type = RealTypeOf});
  define({"Sign"}, kRealTypes, unary);
  define({"Not"}, kBool, unary);
  define({"Add"}, kNumberTypes, binary, {"C"}, SizeArithmeticRule<functions::Add>);
  define({"Sub"}, kNumberTypes, binary, {"C"}, SizeArithmeticRule<functions::Sub>);
  define({"Mul"}, kNumberTypes, binary, {"C"}, SizeArithmeticRule<functions::Mul>);
  define({"Div"}, kNumberTypes, binary, {"C"}, SizeArithmeticRule<functions::Div>);
  define({"Max"}, kRealTypes, binary, {"C"}, SizeArithmeticRule<functions::Max>);
  define({"Min"}, kRealTypes, binary, {"C"}, SizeArithmeticRule<functions::Min>);
  define({"BitwiseAnd"}, kIntegerTypes, binary);
  define({"Less", "Greater"}, kRealTypes, binary, truth);
  define({"Equal"}, kAllTypes, binary, truth);
  define({"And", "Or"}, kBool, binary);
  define({"Where"}, kAllTypes, {{"condition", kBool}, {"X"}, {"Y"}});

  for (const auto& [name, formula] : {std::pair("Expm1", &Expm1ByTanh), {"Log1p", &Log1pByLog}}) {
    add({.name = name,
         .domain = std::string(kInternalDomain),
         .types = kFloatTypes,
         .inputs = unary,
         .shape_rule = BroadcastRule,
         .export_as = formula});
  }
  add({.name = "Mod",
       .types = kRealTypes,
       .inputs = binary,
       .attributes = {{"fmod", 0}},
       .shape_rule = BroadcastRule,
       .lower = LowerMod,
       // Before opset 28, floats need `fmod`.
       .export_as = [](const Replacement& r) {
         return kFloatTypes.Has(r.inputs[0].dtype()) ? LowerMod(r) : std::vector<Value>();
       }});
  add({.name = "Pow",
       .types = kNumberTypes,
       .inputs = {{"X"}, {"Y"}},
       .shape_rule = BroadcastRule,
       .lower = LowerPow});
  Define(registry, {.name = "Identity",
                    .types = kAllTypes,
                    .inputs = unary,
                    .shape_rule = IdentityRule,
                    .aliases_input = true});
  add({.name = "Cast",
       .types = kAllTypes,
       .inputs = unary,
       .attributes = {{"to", 0}},
       .required_attributes = {"to"},
       .shape_rule = CastRule,
       .type_rule = CastType});
  Define(registry, {.name = "BitCast",
                    .types = kAllTypes,
                    .inputs = unary,
                    .attributes = {{"to", 0}},
                    .required_attributes = {"to"},
                    .shape_rule = BroadcastRule,
                    .type_rule = BitCastType,
                    .aliases_input = true});
}

}  // namespace cofactor
