#include <numeric>
#include <ranges>

#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/reduce/kernel.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

absl::Status ReduceRule(ShapeContext& context) {
  Dims dims = context.dims(0);
  const bool keep_dims = context.node().Flag("keepdims");
  if (context.has(1) && context.dims(1).size() > 1) return Invalid("axes must be a vector");
  if (context.has(1) && !context.ints(1)) {
    return keep_dims ? context.SetDims(Dims(dims.size())) : absl::OkStatus();
  }
  COFACTOR_ASSIGN_OR_RETURN(
      const auto axes, ReducedAxes(context.node(), context.ints(1).value_or(Shape()), dims.size()));
  for (const int axis : axes | std::views::reverse) {
    dims[axis] = 1;
    if (!keep_dims) dims.erase(dims.begin() + axis);
  }
  return context.SetDims(dims);
}

// Also follows a product of sizes.
absl::Status ProdRule(ShapeContext& context) {
  COFACTOR_RETURN_IF_ERROR(ReduceRule(context));
  const std::optional<Dims>& sizes = context.input(0).elements;
  ValueInfo& product = context.output(0);
  const bool is_scalar = product.type.shape() == Shape() || product.type.shape() == Shape{1};
  if (!sizes || !is_scalar || product.type.dtype != kInt64) return absl::OkStatus();
  const std::optional<Shape> known = KnownShape(*sizes);
  product.elements = sizes->size() == 1 ? *sizes : Dims(1);
  if (known && CheckShape(*known).ok()) product.elements = Dims{Product(*known)};
  return absl::OkStatus();
}

// A reduction over the same axes as the node's.
Value ReduceLike(const Replacement& r, std::string_view op, Value x, bool keep_dims) {
  Attributes attributes = r.node.attributes;
  attributes["keepdims"] = int64_t{keep_dims};
  return Apply(op, {x, r.inputs[1]}, attributes);
}

// Of the integers, only int32 and int64 have kernels.
std::vector<Value> LowerRareIntegers(const Replacement& r) {
  const DType dtype = r.inputs[0].dtype();
  if ((kInexactTypes | kIndexTypes).Has(dtype)) return {};
  const std::string& op = r.node.op->name;
  const bool compares = op == "ReduceMax" || op == "ReduceMin";
  if (compares && Product(r.inputs[0].shape()) == 0) {
    const double lowest = dtype == kBool ? 0 : -INFINITY;
    return {Expand(r.builder.Scalar(op == "ReduceMax" ? lowest : INFINITY, dtype),
                   r.builder.Vector(*r.outputs[0].type.shape()))};
  }
  // Flipping the top bit gives uint64 the order of int64.
  const Value flip =
      r.builder.Constant(Tensor::Scalar(compares && dtype == kUint64 ? INT64_MIN : 0));
  const Value wide = Cast(r.inputs[0], kInt64) + flip;
  return {Cast(Apply(op, {wide, r.inputs[1]}, r.node.attributes) + flip, dtype)};
}

std::vector<Value> LowerSum(const Replacement& r) {
  const Value z = r.inputs[0];
  if (!kComplexTypes.Has(z.dtype())) return LowerRareIntegers(r);
  const Shape given = r.inputs[1] ? *KnownShape(*r.inputs[1].info().elements) : Shape();
  const std::vector<int> axes = *ReducedAxes(r.node, given, z.rank());
  if (axes.empty()) return {z};
  return {ViewAsComplex(Sum(ViewAsReal(z), {axes.begin(), axes.end()}, r.node.Flag("keepdims")))};
}

std::vector<Value> LowerMean(const Replacement& r) {
  const Value x = r.inputs[0];
  const int64_t count =
      Product(x.shape()) / std::max<int64_t>(Product(*r.outputs[0].type.shape()), 1);
  const Value wide = kIntegerTypes.Has(x.dtype()) && x.dtype() != kUint64 ? Cast(x, kInt64) : x;
  const Value sum = ReduceLike(r, "ReduceSum", wide, r.node.Flag("keepdims"));
  return {Cast(sum / static_cast<double>(count), x.dtype())};
}

std::vector<Value> LowerL2(const Replacement& r) {
  const Value x = r.inputs[0];
  const Value largest = ReduceLike(r, "ReduceMax", Abs(x), true);
  const Value scale = Where(And(Greater(largest, 0), Less(largest, INFINITY)), largest, 1);
  const Value norm = Sqrt(ReduceLike(r, "ReduceSum", Pow(x / scale, 2), true)) * scale;
  return {Reshape(norm, *r.outputs[0].type.shape())};
}

std::vector<Value> LowerLogSumExp(const Replacement& r) {
  const Value x = r.inputs[0];
  const Value largest = ReduceLike(r, "ReduceMax", x, true);
  const Value shift = Where(Less(Abs(largest), INFINITY), largest, 0);
  const Value result = Log(ReduceLike(r, "ReduceSum", Exp(x - shift), true)) + shift;
  return {Reshape(result, *r.outputs[0].type.shape())};
}

absl::Status CumulativeRule(ShapeContext& context) {
  const std::optional<Shape> shape = KnownShape(context.dims(1));
  if (shape && (shape->size() > 1 || Product(*shape) != 1)) return Invalid("axis must be a scalar");
  COFACTOR_RETURN_IF_ERROR(
      NormalizeAxes(context.ints(1).value_or(Shape()), context.dims(0).size()).status());
  return context.SetDims(context.dims(0));
}

std::vector<Value> LowerCumSum(const Replacement& r) {
  const Value z = r.inputs[0];
  if (!kComplexTypes.Has(z.dtype())) return LowerRareIntegers(r);
  const int axis = *NormalizeAxis(*r.inputs[1].info().elements->front().size, z.rank());
  return {
      ViewAsComplex(CumSum(ViewAsReal(z), axis, r.node.Flag("exclusive"), r.node.Flag("reverse")))};
}

ItemRanks CumulativeBatch(const NodeView& view) {
  return LeadingAxes(view, *NormalizeAxis(view.ints(1)[0], view.rank(0)));
}

}  // namespace

absl::StatusOr<std::vector<int>> ReducedAxes(const Node& node, const Shape& axes, size_t rank) {
  COFACTOR_ASSIGN_OR_RETURN(std::vector<int> reduced, NormalizeAxes(axes, rank));
  if (axes.empty() && !node.Flag("noop_with_empty_axes")) {
    reduced.resize(rank);
    std::iota(reduced.begin(), reduced.end(), 0);
  }
  std::ranges::sort(reduced);
  return reduced;
}

void DefineReduceOps(Registry& registry) {
  const auto define = [&](const char* name, TypeSet types, ReplacementRule lower,
                          ItemRule item_rule = {},
                          absl::Status(*shape_rule)(ShapeContext&) = ReduceRule) {
    Define(registry,
           {.name = name,
            .types = types,
            .inputs = {{"data"},
                       {.name = "axes", .types = kInt64, .optional = true, .by_value = true}},
            .attributes = {{"keepdims", 1}, {"noop_with_empty_axes", 0}},
            .shape_rule = shape_rule,
            .batch_rule = ReductionBatch,
            .item_rule = std::move(item_rule),
            .lower = std::move(lower)});
  };
  define("ReduceSum", kNumberTypes, LowerSum, ReductionWork("Add"));
  define("ReduceMean", kNumberTypes, LowerMean);
  define("ReduceProd", kNumberTypes, LowerRareIntegers, ReductionWork("Mul"), ProdRule);
  define("ReduceMax", kRealTypes | kBool, LowerRareIntegers, ReductionWork("Max"));
  define("ReduceMin", kRealTypes | kBool, LowerRareIntegers, ReductionWork("Min"));
  define("ReduceL2", kFloatTypes, LowerL2);
  define("ReduceLogSumExp", kFloatTypes, LowerLogSumExp);

  OpDef cumulative = {.name = "CumSum",
                      .types = kNumberTypes,
                      .inputs = {{"x"}, {.name = "axis", .types = kIndexTypes, .by_value = true}},
                      .attributes = {{"exclusive", 0}, {"reverse", 0}},
                      .shape_rule = CumulativeRule,
                      .batch_rule = CumulativeBatch,
                      .lower = LowerCumSum};
  Define(registry, cumulative);
  cumulative.name = "CumProd";
  cumulative.lower = LowerRareIntegers;
  Define(registry, cumulative);
}

}  // namespace cofactor
