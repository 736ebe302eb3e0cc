// Reductions, and other operators that work along an axis.
#include "cofactor/frontends/onnx/expansions/expansion.h"
#include "cofactor/ops/control/control.h"

namespace cofactor {
namespace {

Value ReduceAs(const Call& c, std::string_view op, Value x) {
  return Apply(op, {x, c[1]}, c.attributes);
}

Expansion Reducing(const char* name, TypeSet types, Value (*reduce)(const Call&, Value x)) {
  return {
      name, types, {1, 2}, {{"keepdims", 1}, {"noop_with_empty_axes", 0}}, [reduce](const Call& c) {
        return reduce(c, c[0]);
      }};
}

// For a function of real numbers: integers go through float64.
template <Value (*kReduce)(const Call&, Value)>
Value InFloats(const Call& c, Value x) {
  return kIntegerTypes.Has(x.dtype()) ? Cast(kReduce(c, Cast(x, kFloat64)), x.dtype())
                                      : kReduce(c, x);
}

Value L2Of(const Call& c, Value x) {
  return ReduceAs(c, "ReduceL2", kComplexTypes.Has(x.dtype()) ? Abs(x) : x);
}
Value LogSumOf(const Call& c, Value x) { return Log(ReduceAs(c, "ReduceSum", x)); }
Value LogSumExpOf(const Call& c, Value x) { return ReduceAs(c, "ReduceLogSumExp", x); }

// The first or last position of `extremum`. As in NumPy, NaN beats any number.
Value PositionOf(Value extremum, Value x, int axis, bool last, bool keep_dims) {
  const Value is_found = Or(Equal(x, extremum), IsNan(x));
  const Value positions =
      Require(Iota(x, axis), Greater(SizeAlong(x, axis), 0), "the axis is empty");
  return last ? Max(Where(is_found, positions, -1), {axis}, keep_dims)
              : Min(Where(is_found, positions, INFINITY), {axis}, keep_dims);
}

Expansion ArgExtremum(const char* name, Value (*reduce)(Value, const Ints&, bool)) {
  const auto expand = [reduce](const Call& c) -> Expanded {
    COFACTOR_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(c.Int("axis"), c[0].rank()));
    return PositionOf(reduce(c[0], {axis}, true), c[0], axis, c.Flag("select_last_index"),
                      c.Flag("keepdims"));
  };
  return {name,   kRealTypes,
          {1},    {{"axis", 0}, {"keepdims", 1}, {"select_last_index", 0}},
          expand, Bounds{1, kUnlimited}};
}

// The first of the largest elements is the one that brings their count to 1.
Value Hardmax(Value x, int64_t axis) {
  const Value is_largest = Or(Equal(x, Max(x, {axis}, true)), IsNan(x));
  return Cast(And(is_largest, Equal(CumSum(Cast(is_largest, kInt64), axis), 1)), x.dtype());
}

// One element at a time, in float64. The larger operand is taken out, unless it is infinite.
Expanded LogCumSumExp(const Call& c) {
  const Value x = MoveAxis(Cast(c[0], kFloat64), c.Int("axis"), 0);
  const Value sums = Scan({Expand(ScalarLike(x, -INFINITY), ShapeOf(x, 1))}, {x},
                          [](const std::vector<Value>& carried, const std::vector<Value>& items) {
                            const Value larger = Maximum(carried[0], items[0]);
                            const Value is_finite = Less(Abs(larger), INFINITY);
                            const Value gap =
                                Where(is_finite, Minimum(carried[0], items[0]) - larger, -INFINITY);
                            return std::vector(2, larger + Log1p(Exp(gap)));
                          })[1];
  return Cast(MoveAxis(Reshape(sums, ShapeOf(x)), 0, c.Int("axis")), c[0].dtype());
}

// Before opset 13 these work on all the axes from `axis` on, as on one.
Expansion AlongRows(const char* name, Value (*function)(Value, int64_t axis)) {
  const auto expand = [function](const Call& c) -> Expanded {
    const Value x = c[0];
    if (c.node.opset >= 13) return function(x, c.Int("axis"));
    const int64_t axis = c.Has("axis") ? c.Int("axis") : 1;
    if (x.rank() >= 0) COFACTOR_RETURN_IF_ERROR(NormalizeAxis(axis, x.rank()).status());
    if (axis == -1 || axis == x.rank() - 1) return function(x, -1);
    const Value rows = Reshape(x, Concat({ElementCount(x, 0, axis), ElementCount(x, axis)}, 0));
    return Reshape(function(rows, -1), ShapeOf(x));
  };
  return {name, kFloatTypes, {1}, {{"axis", -1}}, expand};
}

}  // namespace

Expansions ReduceExpansions() {
  return {
      Reducing("ReduceL1", kNumberTypes,
               [](const Call& c, Value x) { return ReduceAs(c, "ReduceSum", Abs(x)); }),
      Reducing("ReduceSumSquare", kRealTypes,
               [](const Call& c, Value x) { return ReduceAs(c, "ReduceSum", x * x); }),
      Reducing("ReduceL2", kNumberTypes, InFloats<L2Of>),
      Reducing("ReduceLogSum", kRealTypes, InFloats<LogSumOf>),
      Reducing("ReduceLogSumExp", kRealTypes, InFloats<LogSumExpOf>),
      ArgExtremum("ArgMax", Max),
      ArgExtremum("ArgMin", Min),
      AlongRows("Softmax", Softmax),
      AlongRows("LogSoftmax", LogSoftmax),
      AlongRows("Hardmax", Hardmax),
      {"LogCumSumExp", kFloatTypes, {1}, {{"axis", 0}}, LogCumSumExp, Bounds{1, kUnlimited}},

  };
}

}  // namespace cofactor
