// Reads the attributes and by-value inputs of shape operators, for shape rules, kernels and
// gradients.
#pragma once

#include "cofactor/runtime/graph/graph.h"

namespace cofactor {

// The "perm" of a Transpose, checked; by default the axes reversed.
absl::StatusOr<std::vector<int>> PermutationOf(const Node& node, size_t rank);

// The axes that `count` entries of Slice or Pad apply to; by default the first `count`.
absl::StatusOr<std::vector<int>> AxesOrFirst(const std::optional<Shape>& axes, size_t count,
                                             size_t rank);

// The positions start, start + step, ... that a Slice takes from one axis.
struct SliceRange {
  static SliceRange Clamp(int64_t start, int64_t end, int64_t step, int64_t size);

  int64_t start;
  int64_t step;
  int64_t count;
};

}  // namespace cofactor
