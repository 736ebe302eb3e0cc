#include <numeric>

#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/geometry.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

Value VectorBeside(Value x, const Ints& values) { return x ? x.builder().Vector(values) : x; }

Value Int64Beside(Value x, int64_t value) {
  return x ? x.builder().Constant(Tensor::Scalar(value)) : x;
}

Value NeedsRank(Value x, std::string_view function, int64_t rank) {
  if (!x) return x;
  return x.builder().Fail(Invalid(function, " needs a known rank of at least ", rank, ", but got ",
                                  ToString(x.info().type)));
}

}  // namespace

Value ShapeOf(Value like, int64_t start, int64_t end) {
  if (like.rank() >= 0) {
    // Sizes that are known keep nothing alive.
    const auto axes = SliceRange::Clamp(start, end, 1, like.rank());
    const auto first = like.info().type.dims->begin() + axes.start;
    if (const auto known = KnownShape({first, first + axes.count}))
      return like.builder().Vector(*known);
  }
  Attributes range;
  if (start != 0) range["start"] = start;
  if (end != INT64_MAX) range["end"] = end;
  return Apply("Shape", {like}, range);
}

Value SizeAlong(Value like, int64_t axis) {
  return Gather(ShapeOf(like), VectorBeside(like, {axis}));
}

Value ElementCount(Value like, int64_t start, int64_t end) {
  return Prod(ShapeOf(like, start, end), {0}, true);
}

Value Reshape(Value x, Value shape) { return Apply("Reshape", {x, shape}, {{"allowzero", 1}}); }
Value Reshape(Value x, const Shape& shape) {
  return Reshape(x, VectorBeside(x, {shape.begin(), shape.end()}));
}

Value Squeeze(Value x, const Ints& axes) {
  return axes.empty() ? x : Apply("Squeeze", {x, VectorBeside(x, axes)});
}

Value Unsqueeze(Value x, const Ints& axes) {
  return axes.empty() ? x : Apply("Unsqueeze", {x, VectorBeside(x, axes)});
}

Value Transpose(Value x, const Ints& permutation) {
  return Apply("Transpose", {x}, {{"perm", permutation}});
}

Value MoveAxis(Value x, int64_t from, int64_t to) {
  if (from == to) return x;
  const int rank = x.rank();
  for (int64_t* axis : {&from, &to}) {
    if (*axis < -rank || *axis >= rank)
      return NeedsRank(x, "MoveAxis", *axis < 0 ? -*axis : *axis + 1);
    if (*axis < 0) *axis += rank;
  }
  Ints permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return from == to ? x : Transpose(x, permutation);
}

Value MatrixTranspose(Value x) {
  if (x.rank() < 2) return NeedsRank(x, "MatrixTranspose", 2);
  Ints permutation(x.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  std::swap(permutation[x.rank() - 2], permutation[x.rank() - 1]);
  return Transpose(x, permutation);
}

Value Adjoint(Value x) { return MatrixTranspose(Conj(x)); }

Value Expand(Value x, Value shape) { return Apply("Expand", {x, shape}); }

Value Concat(const std::vector<Value>& parts, int64_t axis) {
  return Apply("Concat", parts, {{"axis", axis}});
}

Value Slice(Value x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return Apply("Slice", {x, VectorBeside(x, {start}), VectorBeside(x, {end}),
                         VectorBeside(x, {axis}), VectorBeside(x, {step})});
}

Value Slice(Value x, int64_t axis, Value start, Value end) {
  return Apply("Slice", {x, start, end, VectorBeside(x, {axis})});
}

Value Pad(Value x, const Ints& pads, double value) {
  return Apply("Pad", {x, VectorBeside(x, pads), value == 0 ? Value() : ScalarLike(x, value)});
}

Value PadAxis(Value x, int64_t axis, int64_t before, int64_t after) {
  return Apply("Pad", {x, VectorBeside(x, {before, after}), {}, VectorBeside(x, {axis})});
}

Value Tril(Value x, int64_t k) { return Apply("Trilu", {x, Int64Beside(x, k)}, {{"upper", 0}}); }
Value Triu(Value x, int64_t k) { return Apply("Trilu", {x, Int64Beside(x, k)}); }

Value ZerosLike(Value like) { return FullLike(like, 0); }
Value FullLike(Value like, double value) { return Expand(ScalarLike(like, value), ShapeOf(like)); }

Value Iota(Value count) {
  return Apply("Range", {Int64Beside(count, 0), Reshape(count, Shape()), Int64Beside(count, 1)});
}

Value Iota(Value like, int axis) {
  if (axis < -like.rank() || axis >= like.rank())
    return NeedsRank(like, "Iota", axis < 0 ? -axis : axis + 1);
  if (axis < 0) axis += like.rank();
  Ints trailing(like.rank() - 1 - axis);
  std::iota(trailing.begin(), trailing.end(), 1);
  return Unsqueeze(Iota(ShapeOf(like, axis, axis + 1)), trailing);
}

Value EyeLike(Value like) { return Cast(Equal(Iota(like, -2), Iota(like, -1)), like.dtype()); }

}  // namespace cofactor
