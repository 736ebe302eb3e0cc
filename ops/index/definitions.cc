#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/register.h"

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

absl::Status ScatterNdRule(ShapeContext& context) {
  if (const auto& reduction = context.node().Get<std::string>("reduction");
      reduction != "none" && reduction != "add") {
    return Unsupported("the reduction \"", reduction, "\" is not supported");
  }
  const Dims& data = context.dims(0);
  const Dims& indices = context.dims(1);
  if (indices.empty()) return Invalid("indices must not be a scalar");
  if (const std::optional<int64_t> depth = indices.back().size) {
    if (*depth > std::ssize(data))
      return Invalid("each index has ", *depth, " entries, more than data has axes");
    Dims updates(indices.begin(), indices.end() - 1);
    updates.insert(updates.end(), data.begin() + *depth, data.end());
    if (!std::ranges::equal(updates, context.dims(2), std::not_fn(&Dim::Contradicts))) {
      return Invalid("updates must have the shape ", ToString(updates));
    }
  }
  return context.SetDims(data);
}

std::vector<Value> LowerComplexScatter(const Replacement& r) {
  if (!kComplexTypes.Has(r.inputs[0].dtype())) return {};
  return {ViewAsComplex(Apply("ScatterND",
                              {ViewAsReal(r.inputs[0]), r.inputs[1], ViewAsReal(r.inputs[2])},
                              r.node.attributes))};
}

}  // namespace

void DefineIndexOps(Registry& registry) {
  Define(registry, {.name = "Gather",
                    .types = kAllTypes,
                    .inputs = {{"data"}, {"indices", kIndexTypes}},
                    .attributes = {{"axis", 0}},
                    .shape_rule = GatherRule});
  Define(registry, {.name = "ScatterND",
                    .types = kInexactTypes | kIndexTypes,
                    .inputs = {{"data"}, {"indices", kInt64}, {"updates"}},
                    .attributes = {{"reduction", "none"}},
                    .shape_rule = ScatterNdRule,
                    .lower = LowerComplexScatter});
}

}  // namespace cofactor
