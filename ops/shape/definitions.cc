#include <cmath>

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/geometry.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/inference.h"

namespace cofactor {
namespace {

// The elements of a list of sizes or axes, as far as they are known; none if not even its length
// is.
absl::StatusOr<std::optional<Dims>> ListAt(const ShapeContext& context, size_t i) {
  const std::string& name = context.node().op->input(i).name;
  if (context.dims(i).size() > 1) return Invalid(name, " must be a vector");
  if (context.input(i).elements) return context.input(i).elements;
  const std::optional<Shape> shape = KnownShape(context.dims(i));
  if (!shape) return std::nullopt;
  if (Product(*shape) > kMaxFollowedElements) return Unsupported(name, " has too many entries");
  return Dims(Product(*shape));
}

// Whether every by-value input that is present is known in full.
absl::StatusOr<bool> ListsAreKnown(const ShapeContext& context) {
  bool known = true;
  for (size_t i = 0; i < context.num_inputs(); ++i) {
    if (!context.has(i) || !context.node().op->input(i).by_value) continue;
    COFACTOR_RETURN_IF_ERROR(ListAt(context, i).status());
    known = known && context.ints(i);
  }
  return known;
}

// For operators that keep their elements in order.
absl::Status SetAliasDims(ShapeContext& context, Dims dims) {
  if (dims.size() <= 1) context.output(0).elements = context.input(0).elements;
  return context.SetDims(std::move(dims));
}

// For Slice and Pad, when all that may be known is which axes change.
absl::Status ForgetAxes(ShapeContext& context, size_t axes_input) {
  Dims dims = context.dims(0);
  if (!context.ints(axes_input)) return context.SetDims(Dims(dims.size()));
  COFACTOR_ASSIGN_OR_RETURN(const auto axes, NormalizeAxes(*context.ints(axes_input), dims.size()));
  for (const int axis : axes) dims[axis] = Dim();
  return context.SetDims(dims);
}

absl::Status ShapeRule(ShapeContext& context) {
  if (!context.input(0).type.dims) return context.SetDims({Dim()});
  const Dims& dims = context.dims(0);
  const auto range = SliceRange::Clamp(context.node().Int("start"), context.node().Int("end"), 1,
                                       std::ssize(dims));
  context.output(0).elements =
      Dims(dims.begin() + range.start, dims.begin() + range.start + range.count);
  return context.SetDims({range.count});
}

// The size that -1 stands for: what is left of `from` once `others` are divided out.
absl::StatusOr<Dim> RemainingDim(Dims from, Dims others) {
  std::erase_if(others, [&](const Dim& dim) {
    const auto twin =
        std::ranges::find_if(from, [&](const Dim& d) { return !d.size && d.SameAs(dim); });
    if (twin == from.end()) return false;
    from.erase(twin);
    return true;
  });
  const std::optional<Shape> divisors = KnownShape(others);
  if (!divisors) return Dim();
  Shape sizes;
  Dims unknown;
  for (const Dim& dim : from) dim.size ? sizes.push_back(*dim.size) : unknown.push_back(dim);
  if (Product(*divisors) == 0) return Invalid("-1 is ambiguous beside a size of 0");
  if (unknown.empty()) return Dim(Product(sizes) / Product(*divisors));
  return unknown.size() == 1 && Product(sizes) == Product(*divisors) ? unknown[0] : Dim();
}

absl::Status ReshapeRule(ShapeContext& context) {
  COFACTOR_ASSIGN_OR_RETURN(const std::optional<Dims> wanted, ListAt(context, 1));
  if (!wanted) return absl::OkStatus();
  if (!context.input(0).type.dims) return context.SetDims(Dims(wanted->size()));
  const Dims& from = context.dims(0);
  Dims dims = *wanted;
  for (size_t i = 0; i < dims.size() && !context.node().Flag("allowzero"); ++i) {
    // A named size may turn out to be 0, and then means the input's.
    if (!dims[i].size && i < from.size() && !dims[i].SameAs(from[i])) dims[i] = Dim();
    if (dims[i].size != 0) continue;
    if (i >= from.size()) return Invalid("the 0 in ", ToString(*wanted), " has no size to copy");
    dims[i] = from[i];
  }
  if (const auto rest = std::ranges::find(dims, -1, &Dim::size); rest != dims.end()) {
    Dims others = dims;
    others.erase(others.begin() + (rest - dims.begin()));
    COFACTOR_RETURN_IF_ERROR(CheckType({kBool, others}));
    COFACTOR_ASSIGN_OR_RETURN(*rest, RemainingDim(from, others));
  }
  COFACTOR_RETURN_IF_ERROR(CheckType({kBool, dims}));
  const std::optional<Shape> before = KnownShape(from);
  const std::optional<Shape> after = KnownShape(dims);
  if (before && after && Product(*before) != Product(*after)) {
    return Invalid(Product(*before), " elements do not fit the shape ", ToString(*wanted));
  }
  return SetAliasDims(context, dims);
}

absl::Status SqueezeRule(ShapeContext& context) {
  COFACTOR_ASSIGN_OR_RETURN(const bool known, ListsAreKnown(context));
  Dims dims = context.dims(0);
  if (!known || (!context.has(1) && !KnownShape(dims))) return absl::OkStatus();
  if (!context.has(1)) std::erase_if(dims, [](const Dim& dim) { return dim.size == 1; });
  COFACTOR_ASSIGN_OR_RETURN(auto axes,
                            NormalizeAxes(context.ints(1).value_or(Shape()), dims.size()));
  std::ranges::sort(axes, std::greater<>());
  for (const int axis : axes) {
    if (dims[axis].Contradicts(1))
      return Invalid("axis ", axis, " has size ", *dims[axis].size, ", not 1");
    dims.erase(dims.begin() + axis);
  }
  return SetAliasDims(context, dims);
}

absl::Status UnsqueezeRule(ShapeContext& context) {
  COFACTOR_ASSIGN_OR_RETURN(const bool known, ListsAreKnown(context));
  if (!known) return absl::OkStatus();
  Dims dims = context.dims(0);
  COFACTOR_ASSIGN_OR_RETURN(auto axes,
                            NormalizeAxes(*context.ints(1), dims.size() + context.ints(1)->size()));
  std::ranges::sort(axes);
  for (const int axis : axes) dims.insert(dims.begin() + axis, 1);
  return SetAliasDims(context, dims);
}

absl::Status TransposeRule(ShapeContext& context) {
  COFACTOR_ASSIGN_OR_RETURN(const auto permutation,
                            PermutationOf(context.node(), context.dims(0).size()));
  Dims dims;
  for (const int axis : permutation) dims.push_back(context.dims(0)[axis]);
  return context.SetDims(dims);
}

// A transpose that only moves axes of size 1 moves no element.
std::vector<Value> LowerTranspose(const Replacement& r) {
  const Shape shape = r.inputs[0].shape();
  std::vector<int> moved = *PermutationOf(r.node, shape.size());
  std::erase_if(moved, [&](int axis) { return shape[axis] == 1; });
  if (!std::ranges::is_sorted(moved)) return {};
  return {Reshape(r.inputs[0], *r.outputs[0].type.shape())};
}

absl::Status ExpandRule(ShapeContext& context) {
  COFACTOR_ASSIGN_OR_RETURN(const std::optional<Dims> shape, ListAt(context, 1));
  if (!shape) return absl::OkStatus();
  if (shape->empty()) return SetAliasDims(context, context.dims(0));
  COFACTOR_ASSIGN_OR_RETURN(const Dims dims, Broadcast(context.dims(0), *shape));
  return context.SetDims(dims);
}

// For operators that cannot keep the number of elements without keeping their order.
std::vector<Value> LowerIfSameSize(const Replacement& r) {
  const Shape shape = *r.outputs[0].type.shape();
  if (Product(shape) != Product(r.inputs[0].shape())) return {};
  return {Reshape(r.inputs[0], shape)};
}

// An empty part would keep a Concat out of a fused region.
std::vector<Value> LowerEmptyParts(const Replacement& r) {
  std::vector<Value> parts = r.inputs;
  if (std::erase_if(parts, [](Value x) { return Product(x.shape()) == 0; }) == 0 || parts.empty())
    return {};
  return {parts.size() == 1 ? parts[0] : Concat(parts, r.node.Int("axis"))};
}

absl::Status ConcatRule(ShapeContext& context) {
  Dims dims = context.dims(0);
  COFACTOR_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(context.node().Int("axis"), dims.size()));
  const auto elements_of = [&](size_t i) {
    const bool followed = dims.size() == 1 && context.input(i).type.dtype == kInt64;
    return followed ? ListAt(context, i).value_or(std::nullopt) : context.input(i).elements;
  };
  std::optional<Dims> elements = elements_of(0);
  for (size_t i = 1; i < context.num_inputs(); ++i) {
    const Dims& next = context.dims(i);
    if (next.size() != dims.size()) return Invalid("the inputs differ in rank");
    for (int d = 0; d < std::ssize(dims); ++d) {
      if (d != axis && dims[d].Contradicts(next[d]))
        return Invalid("the inputs differ along axis ", d);
      if (d != axis) dims[d] = Merge(dims[d], next[d]);
    }
    dims[axis] =
        dims[axis].size && next[axis].size ? Dim(*dims[axis].size + *next[axis].size) : Dim();
    COFACTOR_RETURN_IF_ERROR(CheckType({kBool, dims}));
    const std::optional<Dims> more = elements_of(i);
    if (!more || dims[axis].size > kMaxFollowedElements) elements.reset();
    if (elements) elements->insert(elements->end(), more->begin(), more->end());
  }
  context.output(0).elements = elements;
  return context.SetDims(dims);
}

absl::Status SliceRule(ShapeContext& context) {
  Dims dims = context.dims(0);
  COFACTOR_ASSIGN_OR_RETURN(const bool known, ListsAreKnown(context));
  if (!known) return ForgetAxes(context, 3);
  const Shape starts = *context.ints(1);
  const Shape ends = *context.ints(2);
  const Shape steps = context.ints(4).value_or(Shape(starts.size(), 1));
  if (ends.size() != starts.size() || steps.size() != starts.size()) {
    return Invalid("starts, ends and steps differ in length");
  }
  COFACTOR_ASSIGN_OR_RETURN(const auto axes,
                            AxesOrFirst(context.ints(3), starts.size(), dims.size()));
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) return Invalid("the step along axis ", axes[i], " is 0");
    Dim& dim = dims[axes[i]];
    if (!dim.size) {
      if (starts[i] != 0 || ends[i] != INT64_MAX || steps[i] != 1) dim = Dim();
      continue;
    }
    const auto range = SliceRange::Clamp(starts[i], ends[i], steps[i], *dim.size);
    dim = range.count;
    if (const std::optional<Dims>& elements = context.input(0).elements) {
      Dims& taken = context.output(0).elements.emplace();
      for (int64_t n = 0; n < range.count; ++n)
        taken.push_back((*elements)[range.start + n * range.step]);
    }
  }
  return context.SetDims(dims);
}

std::vector<Value> LowerWholeSlice(const Replacement& r) {
  const auto is_one = [](const Dim& step) { return step.size == 1; };
  if (r.inputs[4] && !std::ranges::all_of(*r.inputs[4].info().elements, is_one)) return {};
  return LowerIfSameSize(r);
}

absl::Status CheckScalar(const ShapeContext& context, size_t i) {
  const auto is_many = [](const Dim& dim) { return dim.Contradicts(1); };
  if (!context.has(i) || std::ranges::none_of(context.dims(i), is_many)) return absl::OkStatus();
  return Invalid(context.node().op->input(i).name, " must be a scalar");
}

absl::Status PadRule(ShapeContext& context) {
  if (const auto& mode = context.node().Get<std::string>("mode"); mode != "constant") {
    return Unsupported("the mode \"", mode, "\" is not supported");
  }
  COFACTOR_RETURN_IF_ERROR(CheckScalar(context, 2));
  Dims dims = context.dims(0);
  COFACTOR_ASSIGN_OR_RETURN(const bool known, ListsAreKnown(context));
  if (!known) return ForgetAxes(context, 3);
  const Shape pads = *context.ints(1);
  const size_t count = context.has(3) ? context.ints(3)->size() : dims.size();
  if (pads.size() != 2 * count)
    return Invalid("pads has ", pads.size(), " entries for ", count, " axes");
  COFACTOR_ASSIGN_OR_RETURN(const auto axes, AxesOrFirst(context.ints(3), count, dims.size()));
  constexpr int64_t kMaxPad = int64_t{1} << 48;
  if (std::ranges::any_of(pads, [](int64_t pad) { return pad < -kMaxPad || pad > kMaxPad; })) {
    return Invalid("the pads ", ToString(pads), " are too large");
  }
  for (size_t i = 0; i < count; ++i) {
    Dim& dim = dims[axes[i]];
    if (const int64_t added = pads[i] + pads[count + i]; added != 0)
      dim = dim.size ? Dim(*dim.size + added) : Dim();
  }
  return context.SetDims(dims);
}

std::vector<Value> LowerEmptyPad(const Replacement& r) {
  const auto is_zero = [](const Dim& pad) { return pad.size == 0; };
  if (!std::ranges::all_of(*r.inputs[1].info().elements, is_zero)) return {};
  return {r.inputs[0]};
}

absl::Status TriluRule(ShapeContext& context) {
  if (context.dims(0).size() < 2) return Invalid("the input is not a matrix");
  COFACTOR_RETURN_IF_ERROR(CheckScalar(context, 1));
  COFACTOR_RETURN_IF_ERROR(ListsAreKnown(context).status());
  return context.SetDims(context.dims(0));
}

std::vector<Value> LowerTrilu(const Replacement& r) {
  const Value x = r.inputs[0];
  const int64_t k = r.inputs[1] ? r.inputs[1].info().constant.values<int64_t>()[0] : 0;
  const Value diagonal =
      Iota(x, -2) + static_cast<double>(std::clamp(k, -*x.dim(-2).size, *x.dim(-1).size));
  const Value dropped =
      r.node.Flag("upper") ? Less(Iota(x, -1), diagonal) : Greater(Iota(x, -1), diagonal);
  return {Where(dropped, 0, x)};
}

// In long double, which holds every int64.
long double ScalarOf(const ValueInfo& value) {
  if (kIntegerTypes.Has(value.type.dtype)) return value.constant.As(kInt64)->values<int64_t>()[0];
  return value.constant.As(kFloat64)->values<double>()[0];
}

absl::Status RangeRule(ShapeContext& context) {
  for (size_t i = 0; i < 3; ++i) COFACTOR_RETURN_IF_ERROR(CheckScalar(context, i));
  if (context.ints(0) == Shape{0} && context.ints(2) == Shape{1} && context.input(1).elements) {
    const Dim& count = context.input(1).elements->front();
    return context.SetDims({count.size && count.size < 0 ? Dim(0) : count});
  }
  for (size_t i = 0; i < 3; ++i) {
    if (!context.input(i).constant.defined()) return context.SetDims({Dim()});
  }
  const long double steps =
      (ScalarOf(context.input(1)) - ScalarOf(context.input(0))) / ScalarOf(context.input(2));
  // Rounded to the operands' precision, or 0 to 0.3f by 0.1f would have four elements.
  const double count = std::ceil((kHalfTypes | kFloat32).Has(context.input(0).type.dtype)
                                     ? static_cast<float>(steps)
                                     : static_cast<double>(steps));
  if (!std::isfinite(count) || count > 0x1p60) return Invalid("the range has no end");
  return context.SetDims({static_cast<int64_t>(std::max(count, 0.0))});
}

template <class Wide>
absl::StatusOr<Tensor> RangeValues(const Replacement& r) {
  COFACTOR_ASSIGN_OR_RETURN(const Tensor wide,
                            Tensor::Allocate(DTypeOf<Wide>(), *r.outputs[0].type.shape()));
  const long double start = ScalarOf(r.inputs[0].info());
  const long double delta = ScalarOf(r.inputs[2].info());
  for (int64_t i = 0; Wide& element : wide.values<Wide>())
    element = static_cast<Wide>(start + i++ * delta);
  return wide.As(r.inputs[0].dtype());
}

std::vector<Value> LowerRange(const Replacement& r) {
  const bool integer = kIntegerTypes.Has(r.inputs[0].dtype());
  return {r.builder.Constant(integer ? RangeValues<int64_t>(r) : RangeValues<double>(r))};
}

InputDef List(std::string name, bool optional = false) {
  return {.name = std::move(name), .types = kIndexTypes, .optional = optional, .by_value = true};
}

}  // namespace

void DefineShapeOps(Registry& registry) {
  constexpr bool kOptional = true;
  Define(registry, {.name = "Shape",
                    .types = kAllTypes,
                    .inputs = {{.name = "data", .shape_only = true, .any_rank = true}},
                    .outputs = {{"shape", kInt64}},
                    .attributes = {{"start", 0}, {"end", INT64_MAX}},
                    .shape_rule = ShapeRule});

  Define(registry, {.name = "Reshape",
                    .types = kAllTypes,
                    .inputs = {{.name = "data", .any_rank = true}, List("shape")},
                    .attributes = {{"allowzero", 0}},
                    .shape_rule = ReshapeRule,
                    .aliases_input = true});
  Define(registry, {.name = "Squeeze",
                    .types = kAllTypes,
                    .inputs = {{"data"}, List("axes", kOptional)},
                    .shape_rule = SqueezeRule,
                    .aliases_input = true});
  Define(registry, {.name = "Unsqueeze",
                    .types = kAllTypes,
                    .inputs = {{"data"}, List("axes")},
                    .shape_rule = UnsqueezeRule,
                    .aliases_input = true});
  Define(registry, {.name = "Transpose",
                    .types = kAllTypes,
                    .inputs = {{"data"}},
                    .attributes = {{"perm", Ints()}},
                    .shape_rule = TransposeRule,
                    .batch_rule = TransposeBatch,
                    .item_rule = TransposeWork,
                    .lower = LowerTranspose});
  Define(registry, {.name = "Expand",
                    .types = kAllTypes,
                    .inputs = {{"input"}, List("shape")},
                    .shape_rule = ExpandRule,
                    .batch_rule = EachElement,
                    .item_rule = ExpandWork,
                    .lower = LowerIfSameSize});
  Define(registry, {.name = "Concat",
                    .types = kAllTypes,
                    .inputs = {{.name = "inputs", .variadic = true}},
                    .attributes = {{"axis", 0}},
                    .required_attributes = {"axis"},
                    .shape_rule = ConcatRule,
                    .batch_rule = ConcatBatch,
                    .item_rule = MovementWork,
                    .lower = LowerEmptyParts});
  Define(registry, {.name = "Slice",
                    .types = kAllTypes,
                    .inputs = {{"data"},
                               List("starts"),
                               List("ends"),
                               List("axes", kOptional),
                               List("steps", kOptional)},
                    .shape_rule = SliceRule,
                    .batch_rule = SliceBatch,
                    .item_rule = MovementWork,
                    .lower = LowerWholeSlice});
  Define(registry, {.name = "Pad",
                    .types = kAllTypes,
                    .inputs = {{"data"},
                               List("pads"),
                               {.name = "constant_value", .optional = true},
                               List("axes", kOptional)},
                    .attributes = {{"mode", "constant"}},
                    .shape_rule = PadRule,
                    .batch_rule = PadBatch,
                    .item_rule = MovementWork,
                    .lower = LowerEmptyPad});
  Define(registry,
         {.name = "Trilu",
          .types = kAllTypes,
          .inputs = {{"input"}, {.name = "k", .types = kInt64, .optional = true, .by_value = true}},
          .attributes = {{"upper", 1}},
          .shape_rule = TriluRule,
          .lower = LowerTrilu});
  Define(registry, {.name = "Range",
                    .types = kFloatTypes | kIndexTypes | kInt16,
                    .inputs = {{.name = "start", .by_value = true},
                               {.name = "limit", .by_value = true},
                               {.name = "delta", .by_value = true}},
                    .shape_rule = RangeRule,
                    .lower = LowerRange});
}

}  // namespace cofactor
