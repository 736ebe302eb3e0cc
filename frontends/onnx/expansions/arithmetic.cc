// Elementwise arithmetic, logic and casts, and Gemm.
#include "cofactor/frontends/onnx/expansions/expansion.h"

namespace cofactor {
namespace {

Value FoldInputs(const Call& c, std::string_view op) {
  Value result = c[0];
  for (size_t i = 1; i < c.inputs.size(); ++i) result = Apply(op, {result, c[i]});
  return result;
}

Expansion Variadic(const char* name, const char* op, TypeSet types) {
  return {name, types, {1, kUnlimited}, {}, [op](const Call& c) { return FoldInputs(c, op); }};
}

Expansion OfOne(const char* name, TypeSet types, Value (*function)(Value)) {
  return {name, types, {1}, {}, [function](const Call& c) { return function(c[0]); }};
}

Expansion OfTwo(const char* name, TypeSet types, Value (*function)(Value, Value)) {
  return {name, types, {2}, {}, [function](const Call& c) { return function(c[0], c[1]); }};
}

// The exponent may have any type.
Value MixedPow(Value base, Value exponent) {
  const bool fractional = kIntegerTypes.Has(base.dtype()) && !kIntegerTypes.Has(exponent.dtype());
  const DType dtype = fractional ? kFloat64 : base.dtype();
  // The primitive refuses a complex exponent of a real base.
  const DType exponent_type = kComplexTypes.Has(exponent.dtype()) ? ComplexTypeOf(dtype) : dtype;
  return Cast(Pow(Cast(base, dtype), Cast(exponent, exponent_type)), base.dtype());
}

Value CommonBitsOf(Value a, Value b) { return Apply("BitwiseAnd", {a, b}); }

// A power of 2 that is too large wraps to 0, and so does a quotient by 0.
Expanded BitShift(const Call& c) {
  const Value factor = Pow(ScalarLike(c[0], 2), c[1]);
  return c.Text("direction") == "LEFT" ? c[0] * factor : c[0] / factor;
}

Expanded BitCast(const Call& c) {
  if (c.Int("to") != kBool) return Apply("BitCast", c.inputs, c.attributes);
  return Cast(Apply("BitCast", c.inputs, {{"to", kUint8}}), kBool);
}

Expanded IsInf(const Call& c) {
  const Value never = c.node.builder.Scalar(NAN, c[0].dtype());
  const auto infinity = [&](const char* detect, double value) {
    return Equal(c[0], c.Flag(detect) ? ScalarLike(c[0], value) : never);
  };
  return Or(infinity("detect_negative", -INFINITY), infinity("detect_positive", INFINITY));
}

Expanded Gemm(const Call& c) {
  const auto operand = [&](size_t i, const char* transposed) {
    if (c.Flag(transposed)) return Transpose(c[i], {1, 0});
    return c[i].rank() == 2 ? c[i] : Transpose(c[i], {0, 1});  // which checks the rank
  };
  const auto scaled = [&](Value x, const char* factor) {
    return c.Float(factor) == 1 ? x : x * c.Float(factor);
  };
  const Value product = scaled(MatMul(operand(0, "transA"), operand(1, "transB")), "alpha");
  if (!c[2] || c.Float("beta") == 0) return product;
  const Value sum = product + scaled(c[2], "beta");
  if (sum.rank() > 2) return Invalid("C has more than two axes");
  return sum;
}

}  // namespace

Expansions ArithmeticExpansions() {
  constexpr TypeSet kUnsigned = kUint8 | kUint16 | kUint32 | kUint64;
  // These two concern only the 8-bit floats, which Cast refuses.
  const Attributes rounding = {{"saturate", 1}, {"round_mode", "up|down|nearest"}};
  Attributes cast = rounding;
  cast["to"] = 0;
  return {
      Variadic("Sum", "Add", kNumberTypes),
      Variadic("Max", "Max", kRealTypes),
      Variadic("Min", "Min", kRealTypes),
      {"Mean",
       kInexactTypes,
       {1, kUnlimited},
       {},
       [](const Call& c) { return FoldInputs(c, "Add") / static_cast<double>(c.inputs.size()); }},
      OfOne("Reciprocal", kInexactTypes, [](Value x) { return 1 / x; }),
      OfOne("Ceil", kFloatTypes, Ceil),
      OfOne("Tan", kFloatTypes, [](Value x) { return Sin(x) / Cos(x); }),
      OfOne("IsNaN", kFloatTypes, IsNan),
      OfTwo("Pow", kNumberTypes, MixedPow),
      OfTwo("LessOrEqual", kRealTypes,
            [](Value a, Value b) { return Or(Less(a, b), Equal(a, b)); }),
      OfTwo("GreaterOrEqual", kRealTypes,
            [](Value a, Value b) { return Or(Less(b, a), Equal(a, b)); }),
      OfTwo("Xor", kBool, [](Value a, Value b) { return Not(Equal(a, b)); }),
      OfOne("BitwiseNot", kIntegerTypes, [](Value x) { return -x - 1; }),
      OfTwo("BitwiseOr", kIntegerTypes,
            [](Value a, Value b) { return a + b - CommonBitsOf(a, b); }),
      OfTwo("BitwiseXor", kIntegerTypes,
            [](Value a, Value b) { return a + b - 2 * CommonBitsOf(a, b); }),
      {"BitShift", kUnsigned, {2}, {{"direction", "LEFT|RIGHT"}}, BitShift, {}, {"direction"}},
      {"BitCast", kAllTypes, {1}, {{"to", 0}}, BitCast, {}, {"to"}},
      {"Cast",
       kAllTypes,
       {1},
       cast,
       [](const Call& c) { return Apply("Cast", c.inputs, {{"to", c.Int("to")}}); },
       {},
       {"to"}},
      {"CastLike",
       kAllTypes,
       {2},
       rounding,
       [](const Call& c) { return Cast(c[0], c[1].dtype()); }},
      {"Clip", kRealTypes, {1, 3}, {}, [](const Call& c) { return Clip(c[0], c[1], c[2]); }},
      {"IsInf", kFloatTypes, {1}, {{"detect_negative", 1}, {"detect_positive", 1}}, IsInf},
      {"Gemm",
       kInexactTypes,
       {2, 3},
       {{"alpha", 1.0}, {"beta", 1.0}, {"transA", 0}, {"transB", 0}},
       Gemm},
  };
}

}  // namespace cofactor
