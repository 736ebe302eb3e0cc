// Where the shape operators move elements, for their rules, kernels and gradients.
#pragma once

#include "cofactor/runtime/graph/item_rule.h"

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

// The batch and item rules of the operators that only move elements. The batch is the leading axes
// along which nothing moves.
ItemRanks ConcatBatch(const NodeView& view);
ItemRanks PadBatch(const NodeView& view);
ItemRanks SliceBatch(const NodeView& view);
ItemRanks TransposeBatch(const NodeView& view);

// For any such operator whose other inputs are constants. Its own kernel, run on the positions of
// one item, says where each element goes.
std::optional<ItemWork> MovementWork(const NodeView& view);
std::optional<ItemWork> ExpandWork(const NodeView& view);
std::optional<ItemWork> TransposeWork(const NodeView& view);

}  // namespace cofactor
