// Elementwise arithmetic, logic and casts, and Gemm.
#include <cfloat>

#include "cofactor/frontends/onnx/expansions/expansion.h"
#include "cofactor/ops/control/control.h"
#include "cofactor/ops/index/index.h"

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

// The exponent may have any type. Both are brought to one that holds them.
Value MixedPow(Value base, Value exponent) {
  const DType own = base.dtype();
  const DType other = exponent.dtype();
  if (own == other) return Pow(base, exponent);
  // The primitive refuses a complex exponent of a real base.
  if (kComplexTypes.Has(own) || kComplexTypes.Has(other))
    return Pow(base, Cast(exponent, ComplexTypeOf(own)));
  if (kIntegerTypes.Has(own) && kIntegerTypes.Has(other))
    return Cast(Pow(Cast(base, kInt64), Cast(exponent, kInt64)), own);
  const auto is_small = [](int64_t n) { return n > -(1 << 24) && n < 1 << 24; };
  if (const auto known = ConstantInts(exponent); known && std::ranges::all_of(*known, is_small))
    return Pow(base, Cast(exponent, own));
  const DType dtype = own == kFloat32 && kHalfTypes.Has(other) ? own : kFloat64;
  Value power = Pow(Cast(base, dtype), Cast(exponent, dtype));
  if (SizeOf(other) == 8 && kIntegerTypes.Has(other)) {
    // Past 2⁵³ an odd exponent is rounded to an even one.
    const Value is_odd = Equal(Apply("BitwiseAnd", {exponent, ScalarLike(exponent, 1)}), 1);
    power = Where(And(is_odd, And(Less(base, 0), Greater(power, 0))), -power, power);
  }
  return Cast(power, own);
}

Value CommonBitsOf(Value a, Value b) { return Apply("BitwiseAnd", {a, b}); }

// A power of 2 that is too large wraps to 0, as does one with a negative exponent, and so does a
// quotient by 0. A negative number is shifted right as its complement, which is not negative.
Expanded BitShift(const Call& c) {
  const Value factor = Pow(ScalarLike(c[0], 2), c[1]);
  if (c.Text("direction") == "LEFT") return c[0] * factor;
  return Where(Less(c[0], 0), ScalarLike(c[0], 0) - 1 - (ScalarLike(c[0], 0) - 1 - c[0]) / factor,
               c[0] / factor);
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

// From opset 29 on, A may have any rank. Integers are scaled in float64.
Expanded Gemm(const Call& c) {
  const auto operand = [&](size_t i, const char* transposed) {
    if (i == 0 && c.node.opset >= 29)
      return c.Flag(transposed) && c[0].rank() != 1 ? MatrixTranspose(c[0]) : c[0];
    if (c.Flag(transposed)) return Transpose(c[i], {1, 0});
    return c[i].rank() == 2 ? c[i] : Transpose(c[i], {0, 1});  // which checks the rank
  };
  const bool in_floats =
      kIntegerTypes.Has(c[0].dtype()) && (c.Float("alpha") != 1 || c.Float("beta") != 1);
  const auto scaled = [&](Value x, const char* factor) {
    if (in_floats) x = Cast(x, kFloat64);
    return c.Float(factor) == 1 ? x : x * c.Float(factor);
  };
  const Value product = scaled(MatMul(operand(0, "transA"), operand(1, "transB")), "alpha");
  if (!c[2] || c.Float("beta") == 0) return Cast(product, c[0].dtype());
  const Value sum = product + scaled(c[2], "beta");
  if (product.rank() >= 0 && sum.rank() > product.rank())
    return Invalid("C has more axes than the product");
  return Cast(sum, c[0].dtype());
}

// Each row times each of the matrices that it selects. Rows are copied, and matrices are not.
Expanded GroupedMatMul(const Call& c) {
  const Value groups = Cast(c[2], kInt64);
  const Value weights = c.Flag("transB") ? Transpose(c[1], {0, 2, 1}) : c[1];
  const Value chosen = Reshape(groups, ElementCount(groups));
  const Value shape = Concat({ShapeOf(groups), SizeAlong(weights, 2)}, 0);
  const Value zeros =
      Expand(ScalarLike(c[0], 0), Concat({ShapeOf(chosen), SizeAlong(weights, 2)}, 0));
  const Value products =
      For(SizeAlong(weights, 0), {zeros}, [&](Value group, const std::vector<Value>& sums) {
        const Value places = TruePositions(Equal(chosen, group));
        const Value rows = Gather(c[0], places / SizeAlong(groups, 1));
        return std::vector{
            ScatterAdd(sums[0], Unsqueeze(places, {1}), MatMul(rows, Gather(weights, group)))};
      })[0];
  const Value y =
      Reshape(Require(products, And(Greater(chosen, -1), Less(chosen, SizeAlong(weights, 0))),
                      "an element of group_indices is out of range"),
              shape);
  return c[3] ? y + Gather(c[3], groups) : y;
}

// The narrow integers have no product of their own.
Expanded EinsumOfAnyType(const Call& c) {
  const DType dtype = c[0].dtype();
  std::vector<Value> operands = c.inputs;
  for (Value& x : operands) x = kIntegerTypes.Has(dtype) && SizeOf(dtype) < 4 ? Cast(x, kInt32) : x;
  return Cast(Einsum(c.Text("equation"), operands), dtype);
}

// Before opset 11 the bounds are attributes, by default the largest float32.
Expanded ClipToBounds(const Call& c) {
  const auto bound = [&](size_t i, double otherwise) {
    return c[i] || c.node.opset >= 11 ? c[i] : ScalarLike(c[0], otherwise);
  };
  return Clip(c[0], bound(1, -FLT_MAX), bound(2, FLT_MAX));
}

}  // namespace

Expansions ArithmeticExpansions() {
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
      OfOne("Expm1", kFloatTypes, Expm1),
      OfOne("Log1p", kFloatTypes, Log1p),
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
      {"BitShift", kIntegerTypes, {2}, {{"direction", "LEFT|RIGHT"}}, BitShift, {}, {"direction"}},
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
      {"Clip", kRealTypes, {1, 3}, {}, ClipToBounds},
      {"IsInf", kFloatTypes, {1}, {{"detect_negative", 1}, {"detect_positive", 1}}, IsInf},
      {"Einsum",
       kNumberTypes,
       {1, kUnlimited},
       {{"equation", ""}},
       EinsumOfAnyType,
       {},
       {"equation"}},
      {"GroupedMatMul", kFloatTypes, {3, 4}, {{"transB", 0}}, GroupedMatMul, Bounds{2}},
      {"Gemm",
       kNumberTypes,
       {2, 3},
       {{"alpha", 1.0}, {"beta", 1.0}, {"transA", 0}, {"transB", 0}},
       Gemm},
  };
}

}  // namespace cofactor
