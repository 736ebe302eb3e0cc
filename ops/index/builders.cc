#include <numeric>

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

// Swaps the axes [0, middle) of x, as a block, with the axes [middle, end).
Value RotateAxes(Value x, int middle, int end) {
  if (middle == 0 || middle == end || x.rank() < end) return x;
  Ints permutation(x.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  std::rotate(permutation.begin(), permutation.begin() + middle, permutation.begin() + end);
  return Transpose(x, permutation);
}

}  // namespace

Value AddAlongAxis(Value g, int axis, Value indices, Value size) {
  const Value updates = RotateAxes(g, axis, axis + indices.rank());
  const Value zeros = Expand(ScalarLike(g, 0), Concat({size, ShapeOf(updates, indices.rank())}, 0));
  return RotateAxes(ScatterAdd(zeros, Unsqueeze(Cast(indices, kInt64), {-1}), updates), 1,
                    axis + 1);
}

// Sorts the positions so that those of true elements come first, and keeps these.
Value TruePositions(Value mask) {
  const Value ones = Cast(mask, kInt64);
  const Value count = Sum(ones, {0}, true);
  const Value positions = Iota(ShapeOf(mask));
  const Value true_before = CumSum(ones, 0, true);
  const Value places = Where(mask, true_before, count + positions - true_before);
  return Slice(ScatterElements(positions, places, positions, 0), 0, mask.builder().Vector({0}),
               count);
}

Value FoldPositions(Value positions, Value size, Border border) {
  if (border == Border::kEdge) return Maximum(Minimum(positions, size - 1), 0);
  if (border == Border::kWrap) return Mod(positions, size);
  const Value period = border == Border::kReflect ? 2 * size - 2 : 2 * size;
  const Value phase = Mod(positions, period);
  return Minimum(phase, (border == Border::kReflect ? period : period - 1) - phase);
}

}  // namespace cofactor
