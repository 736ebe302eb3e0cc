// TopK, and RowOrder: the positions of the rows of a matrix in lexicographic order. Both are
// stable, and count NaN as the largest number.
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

absl::Status TopKRule(ShapeContext& context) {
  Dims dims = context.dims(0);
  COFACTOR_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(context.node().Int("axis"), dims.size()));
  const std::optional<Shape> shape = KnownShape(context.dims(1));
  if (shape && (shape->size() > 1 || Product(*shape) != 1))
    return Invalid("K must have one element");
  const Dim k = context.input(1).elements.value_or(Dims(1))[0];
  if (k.size && (k.size < 0 || k.size > dims[axis].size.value_or(INT64_MAX)))
    return Invalid("K is ", *k.size, ", which is out of range for axis ", axis);
  dims[axis] = k;
  context.output(1).type.dims = dims;
  return context.SetDims(dims);
}

absl::Status RowOrderRule(ShapeContext& context) {
  if (context.dims(0).size() != 2) return Invalid("the input is not a matrix");
  return context.SetDims({context.dims(0)[0]});
}

std::vector<Value> RowOrderAsTopK(const Replacement& r) {
  const Value rows = r.inputs[0];
  if (rows.dim(1).size != 1)
    return {r.builder.Fail(
        Unsupported(r.node.Describe(), " cannot be written to a file if it compares slices"))};
  return {ApplyAll("TopK", {Squeeze(rows, {1}), SizeAlong(rows, 0)}, {{"largest", 0}})[1]};
}

}  // namespace

void DefineSortOps(Registry& registry) {
  Define(registry,
         {.name = "TopK",
          .types = kRealTypes,
          .inputs = {{"X"}, {.name = "K", .types = kInt64, .by_value = true}},
          .outputs = {{"Values"}, {"Indices", kInt64}},
          .attributes = {{"axis", -1}, {"largest", 1}, {"sorted", 1}},
          .shape_rule = TopKRule,
          .batch_rule = [](const NodeView& view) { return LeadingAxes(view, view.axis()); }});
  Define(registry, {.name = "RowOrder",
                    .domain = std::string(kInternalDomain),
                    .types = kRealTypes,
                    .inputs = {{"X"}},
                    .outputs = {{"order", kInt64}},
                    .shape_rule = RowOrderRule,
                    .export_as = RowOrderAsTopK});
}

}  // namespace cofactor
