// Reductions. With no axes they reduce all. Sums are taken in an order that only the shape decides.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

Value Sum(Value x, const Ints& axes = {}, bool keep_dims = false);
Value Mean(Value x, const Ints& axes = {}, bool keep_dims = false);
Value Prod(Value x, const Ints& axes = {}, bool keep_dims = false);
// NaN if any element is; the lowest or highest value of the type if there are none.
Value Max(Value x, const Ints& axes = {}, bool keep_dims = false);
Value Min(Value x, const Ints& axes = {}, bool keep_dims = false);
// The Euclidean norm of real elements, and log Σ exp. Neither overflows on its way to a result.
Value L2Norm(Value x, const Ints& axes = {}, bool keep_dims = false);
Value LogSumExp(Value x, const Ints& axes = {}, bool keep_dims = false);

// Running sums along an axis. Each is `exclusive` of its own element, or runs in `reverse`.
Value CumSum(Value x, int64_t axis, bool exclusive = false, bool reverse = false);

// Undoes broadcasting: sums x down to the shape of `like`. Adds no node if the shapes are certain
// to be equal.
Value SumToShapeOf(Value x, Value like);

// The axes that a reduction node takes away from an input of this rank, in ascending order.
absl::StatusOr<std::vector<int>> ReducedAxes(const Node& node, const Shape& axes, size_t rank);

}  // namespace cofactor
