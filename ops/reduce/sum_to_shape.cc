#include <ranges>

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

absl::Status SumToShapeRule(ShapeContext& context) {
  const std::optional<Dims>& wanted = context.input(1).elements;
  if (!wanted) {
    const int64_t rank = context.dims(1).size() == 1 ? context.dims(1)[0].size.value_or(-1) : -1;
    if (rank > std::ssize(context.dims(0))) return Invalid("the shape has too many entries");
    return rank < 0 ? absl::OkStatus() : context.SetDims(Dims(rank));
  }
  COFACTOR_ASSIGN_OR_RETURN(const Dims both, Broadcast(context.dims(0), *wanted));
  if (!std::ranges::equal(both, context.dims(0), std::not_fn(&Dim::Contradicts))) {
    return Invalid(ToString(*wanted), " does not broadcast to ", ToString(context.dims(0)));
  }
  return context.SetDims(*wanted);
}

// Sums the axes that are certain to be broadcast. An axis that only the run can tell about is split
// in two, [size, 1] if it is broadcast and [1, size] if not, and the first is summed.
std::vector<Value> SumToShapeAsReduceSum(const Replacement& r) {
  Value x = r.inputs[0];
  const Value shape = r.inputs[1];
  const std::optional<Dims> wanted = r.outputs[0].type.dims;
  if (x.rank() < 0 || !wanted) {
    return {r.builder.Fail(
        Unsupported(r.node.Describe(), ": the ranks of its operands must be known"))};
  }
  const int extra = x.rank() - static_cast<int>(wanted->size());
  const auto is_summed = [&](int axis) {
    return axis < extra || (*wanted)[axis - extra].size == 1;
  };
  const auto is_open = [&](int axis) {
    return !is_summed(axis) && !(*wanted)[axis - extra].size &&
           !(*wanted)[axis - extra].SameAs(x.dim(axis));
  };
  const bool splits = std::ranges::any_of(std::views::iota(0, x.rank()), is_open);
  Ints summed;
  std::vector<Value> split_shape;
  for (int axis = 0, position = 0; axis < x.rank(); ++axis, ++position) {
    if (is_open(axis) || (is_summed(axis) && x.dim(axis).size != 1)) summed.push_back(position);
    if (!splits) continue;
    const Value size = ShapeOf(x, axis, axis + 1);
    if (is_open(axis)) {
      const Value target = Slice(shape, 0, axis - extra, axis - extra + 1);
      split_shape.insert(split_shape.end(), {Where(Equal(target, 1), size, 1), target});
      ++position;
    } else {
      split_shape.push_back(size);
    }
  }
  if (splits) x = Reshape(x, Concat(split_shape, 0));
  return {Reshape(summed.empty() ? x : Sum(x, summed), shape)};
}

}  // namespace

void DefineSumToShape(Registry& registry) {
  Define(registry, {.name = "SumToShape",
                    .domain = std::string(kInternalDomain),
                    .types = kInexactTypes,
                    .inputs = {{"data"}, {.name = "shape", .types = kInt64, .by_value = true}},
                    .shape_rule = SumToShapeRule,
                    .lower = SumToShapeAsReduceSum,
                    .export_as = SumToShapeAsReduceSum});
}

}  // namespace cofactor
