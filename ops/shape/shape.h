// Operators that rearrange elements, or tell shapes. Axes count from the end if negative. Functions
// that take a `like` read only its shape and type.
#pragma once

#include "cofactor/ops/shape/require.h"
#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// An int64 vector with the sizes of the axes [start, end).
Value ShapeOf(Value like, int64_t start = 0, int64_t end = INT64_MAX);
// The same with the size of one axis, and with the product of the sizes of [start, end).
Value SizeAlong(Value like, int64_t axis);
Value ElementCount(Value like, int64_t start = 0, int64_t end = INT64_MAX);

// One size may be -1. A size of 0 means 0.
Value Reshape(Value x, Value shape);
Value Reshape(Value x, const Shape& shape);
Value Squeeze(Value x, const Ints& axes);
Value Unsqueeze(Value x, const Ints& axes);
// Axis i of the result is axis permutation[i] of x.
Value Transpose(Value x, const Ints& permutation);
// Moves one axis to another place, and keeps the order of the others.
Value MoveAxis(Value x, int64_t from, int64_t to);
// Swaps the last two axes.
Value MatrixTranspose(Value x);
// The conjugate transpose.
Value Adjoint(Value x);
// Broadcasts x with `shape`.
Value Expand(Value x, Value shape);
Value Concat(const std::vector<Value>& parts, int64_t axis);
// x[start:end:step] along one axis.
Value Slice(Value x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
// x[start:end] along one axis, with bounds that are vectors of one element.
Value Slice(Value x, int64_t axis, Value start, Value end);
// `pads` has the counts to add before each axis, then those after. Negative ones remove elements.
Value Pad(Value x, const Ints& pads, double value = 0);
// Adds zeros along one axis.
Value PadAxis(Value x, int64_t axis, int64_t before, int64_t after);
// Zeroes what lies above (Tril) or below (Triu) the k-th diagonal of each matrix.
Value Tril(Value x, int64_t k = 0);
Value Triu(Value x, int64_t k = 0);

Value ZerosLike(Value like);
Value FullLike(Value like, double value);
// The vector 0, 1, ..., count - 1, for an int64 `count` of one element.
Value Iota(Value count);
// 0, 1, 2, ... as int64 along one axis of `like`, shaped to broadcast with it.
Value Iota(Value like, int axis);
// One identity matrix, the size of the matrices in `like`.
Value EyeLike(Value like);

}  // namespace cofactor
