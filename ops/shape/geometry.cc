#include "cofactor/ops/shape/geometry.h"

#include <numeric>

namespace cofactor {

absl::StatusOr<std::vector<int>> PermutationOf(const Node& node, size_t rank) {
  Ints permutation = node.Get<Ints>("perm");
  if (permutation.empty()) {
    permutation.resize(rank);
    std::iota(permutation.rbegin(), permutation.rend(), 0);
  }
  if (permutation.size() != rank)
    return Invalid("perm has ", permutation.size(), " entries for rank ", rank);
  return NormalizeAxes(permutation, rank);
}

absl::StatusOr<std::vector<int>> AxesOrFirst(const std::optional<Shape>& axes, size_t count,
                                             size_t rank) {
  Shape first(count);
  std::iota(first.begin(), first.end(), 0);
  if (axes && axes->size() != count)
    return Invalid("there are ", axes->size(), " axes for ", count, " entries");
  return NormalizeAxes(axes.value_or(first), rank);
}

SliceRange SliceRange::Clamp(int64_t start, int64_t end, int64_t step, int64_t size) {
  if (size == 0) return {0, 1, 0};
  step = std::clamp(step, -size, size);
  const auto from_end = [&](int64_t position) { return position < 0 ? position + size : position; };
  const int64_t last = step > 0 ? size : size - 1;
  start = std::clamp<int64_t>(from_end(start), 0, last);
  end = std::clamp<int64_t>(from_end(end), step > 0 ? 0 : -1, last);
  const int64_t distance = step > 0 ? end - start : start - end;
  return {start, step, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0};
}

}  // namespace cofactor
