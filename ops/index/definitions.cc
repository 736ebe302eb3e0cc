#include "cofactor/ops/batch.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/index/kernels.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/geometry.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

absl::Status GatherRule(ShapeContext& context) {
  Dims dims = context.dims(0);
  COFACTOR_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(context.node().Int("axis"), dims.size()));
  if (const std::optional<Shape> indices = context.ints(1); indices && dims[axis].size) {
    const int64_t size = *dims[axis].size;
    const std::optional<Dims>& elements = context.input(0).elements;
    if (elements) context.output(0).elements.emplace();
    for (const int64_t index : *indices) {
      if (index < -size || index >= size) {
        return Invalid("the index ", index, " is out of range for axis ", axis, " of size ", size);
      }
      if (elements)
        context.output(0).elements->push_back((*elements)[index < 0 ? index + size : index]);
    }
  }
  dims.insert(dims.erase(dims.begin() + axis), context.dims(1).begin(), context.dims(1).end());
  return context.SetDims(dims);
}

// Picking the one entry of an axis moves nothing. The shape rule has checked the index.
std::vector<Value> GatherAsReshape(const Replacement& r) {
  const Value data = r.inputs[0];
  const std::optional<Dims>& indices = r.inputs[1].info().elements;
  if (!indices || indices->size() != 1 || !indices->front().size ||
      data.dim(*NormalizeAxis(r.node.Int("axis"), data.rank())).size != 1 ||
      Registry::Default().IsOverridden(*r.node.op, r.device, data.dtype()))
    return {};
  return {Reshape(data, *r.outputs[0].type.shape())};
}

// Many indices in even steps are a Slice, through which a fused Scan reads in place.
std::vector<Value> LowerGather(const Replacement& r) {
  constexpr size_t kMinIndices = 8;
  const Tensor constant = r.inputs[1].info().constant;
  const std::span<const int64_t> indices = constant.values<const int64_t>();
  if (indices.size() < kMinIndices) return GatherAsReshape(r);
  const Value data = r.inputs[0];
  if (data.info().constant.defined()) return {};  // it is folded
  const int axis = *NormalizeAxis(r.node.Int("axis"), data.rank());
  const auto is_outside = [&](int64_t index) { return index < 0 || index >= data.dim(axis).size; };
  if (std::ranges::any_of(indices, is_outside)) return {};
  const int64_t step = indices[1] - indices[0];
  const auto is_uneven = [&](int64_t a, int64_t b) { return b - a != step; };
  if (step == 0 || std::ranges::adjacent_find(indices, is_uneven) != indices.end() ||
      Registry::Default().IsOverridden(*r.node.op, r.device, data.dtype()))
    return {};
  const int64_t end = indices.back() + step < 0 ? INT64_MIN : indices.back() + step;
  const Value rows = Slice(data, axis, indices[0], end, step);
  return {r.inputs[1].rank() == 1 ? rows : Reshape(rows, *r.outputs[0].type.shape())};
}

// Along the first axis it is a table, in which each index looks up a row.
ItemRanks GatherBatch(const NodeView& view) {
  if (view.axis() > 0 || view.input(1).constant.defined()) return LeadingAxes(view, view.axis());
  return {{ItemRanks::kWhole, 0}, view.rank(0) - 1};
}

// The batch is the axes before `axis`, up to the first along which the indices are shorter.
ItemRanks ElementsBatch(const NodeView& view) {
  const auto same = std::ranges::mismatch(view.input(0).type.dims.value(),
                                          view.input(1).type.dims.value(), &Dim::SameAs);
  const auto axes = static_cast<int>(same.in1 - view.input(0).type.dims->begin());
  return LeadingAxes(view, std::min(axes, view.axis()), view.num_inputs());
}

ItemRanks GatherNdBatch(const NodeView& view) {
  return LeadingAxes(view, static_cast<int>(view.node().Int("batch_dims")), 2);
}

// The shape of what the indices pick from the data, as far as it is known.
using PickedShape = absl::StatusOr<std::optional<Dims>>;

PickedShape PickedElements(const ShapeContext& context) {
  const Dims& data = context.dims(0);
  const Dims& indices = context.dims(1);
  COFACTOR_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(context.node().Int("axis"), data.size()));
  if (indices.size() != data.size()) return Invalid("data and indices differ in rank");
  for (int d = 0; d < std::ssize(data); ++d) {
    if (d != axis && data[d].size && indices[d].size > data[d].size)
      return Invalid("indices is larger than data along axis ", d);
  }
  return indices;
}

PickedShape PickedSlices(const ShapeContext& context) {
  const Dims& data = context.dims(0);
  const Dims& indices = context.dims(1);
  const Node& node = context.node();
  const int64_t batch = node.attributes.contains("batch_dims") ? node.Int("batch_dims") : 0;
  if (indices.empty()) return Invalid("indices must not be a scalar");
  if (batch < 0 || batch >= std::ssize(indices) || batch > std::ssize(data))
    return Invalid("batch_dims is ", batch, ", which the inputs have no room for");
  for (int64_t d = 0; d < batch; ++d) {
    if (data[d].Contradicts(indices[d])) return Invalid("data and indices differ along axis ", d);
  }
  const std::optional<int64_t> depth = indices.back().size;
  if (!depth) return std::nullopt;
  if (batch + *depth > std::ssize(data))
    return Invalid("each index has ", *depth, " entries, more than data has axes");
  return BatchOf(indices, 1) + Dims(data.begin() + batch + *depth, data.end());
}

template <PickedShape (*kPicked)(const ShapeContext&)>
absl::Status PickRule(ShapeContext& context) {
  COFACTOR_ASSIGN_OR_RETURN(context.output(0).type.dims, kPicked(context));
  return absl::OkStatus();
}

template <PickedShape (*kPicked)(const ShapeContext&)>
absl::Status ScatterRule(ShapeContext& context) {
  COFACTOR_ASSIGN_OR_RETURN(const Reduction reduction, ReductionOf(context.node()));
  if (reduction >= Reduction::kMax && kComplexTypes.Has(context.input(0).type.dtype))
    return Invalid("complex numbers have no maximum or minimum");
  COFACTOR_ASSIGN_OR_RETURN(const std::optional<Dims> updates, kPicked(context));
  if (updates && !std::ranges::equal(*updates, context.dims(2), std::not_fn(&Dim::Contradicts)))
    return Invalid("updates must have the shape ", ToString(*updates));
  return context.SetDims(context.dims(0));
}

// The type that a scatter works in. Narrow integers have no kernel, and a long sum is taken in
// float64, as in ReduceSum. Generated C compensates for the rounding instead.
DType ScatterType(const Replacement& r) {
  const DType dtype = r.inputs[0].dtype();
  if (!(kInexactTypes | kIndexTypes | kUint64).Has(dtype)) return kInt64;
  if (r.device == DeviceKind::kGeneratedC || !IsLongSum(r.node, dtype, r.inputs[1].shape()))
    return dtype;
  return kComplexTypes.Has(dtype) ? kComplex128 : kFloat64;
}

std::vector<Value> LowerScatter(const Replacement& r) {
  const DType dtype = ScatterType(r);
  if (dtype == r.inputs[0].dtype()) return {};
  const std::vector wide = {Cast(r.inputs[0], dtype), r.inputs[1], Cast(r.inputs[2], dtype)};
  return {Cast(Apply(r.node.op->name, wide, r.node.attributes), r.inputs[0].dtype())};
}

}  // namespace

void DefineIndexOps(Registry& registry) {
  Define(registry, {.name = "Gather",
                    .types = kAllTypes,
                    .inputs = {{"data"}, {"indices", kIndexTypes}},
                    .attributes = {{"axis", 0}},
                    .shape_rule = GatherRule,
                    .batch_rule = GatherBatch,
                    .item_rule = MovementWork,
                    .lower = LowerGather});
  Define(registry, {.name = "GatherElements",
                    .types = kAllTypes,
                    .inputs = {{"data"}, {"indices", kIndexTypes}},
                    .attributes = {{"axis", 0}},
                    .shape_rule = PickRule<PickedElements>,
                    .batch_rule = ElementsBatch});
  Define(registry, {.name = "GatherND",
                    .types = kAllTypes,
                    .inputs = {{"data"}, {"indices", kInt64}},
                    .attributes = {{"batch_dims", 0}},
                    .shape_rule = PickRule<PickedSlices>,
                    .batch_rule = GatherNdBatch});
  Define(registry, {.name = "ScatterElements",
                    .types = kAllTypes,
                    .inputs = {{"data"}, {"indices", kIndexTypes}, {"updates"}},
                    .attributes = {{"axis", 0}, {"reduction", "none"}},
                    .shape_rule = ScatterRule<PickedElements>,
                    .batch_rule = ElementsBatch,
                    .lower = LowerScatter});
  Define(registry, {.name = "ScatterND",
                    .types = kAllTypes,
                    .inputs = {{"data"}, {"indices", kInt64}, {"updates"}},
                    .attributes = {{"reduction", "none"}},
                    .shape_rule = ScatterRule<PickedSlices>,
                    .lower = LowerScatter});
}

}  // namespace cofactor
