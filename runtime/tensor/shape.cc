#include "cofactor/runtime/tensor/shape.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/str_join.h"
#include "cofactor/runtime/tensor/limits.h"

namespace cofactor {

int64_t Product(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

Shape StridesOf(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

Shape Unravel(int64_t offset, const Shape& shape) {
  Shape position(shape.size());
  for (size_t i = shape.size(); i-- > 0; offset /= shape[i]) position[i] = offset % shape[i];
  return position;
}

absl::Status CheckShape(const Shape& shape) {
  constexpr int64_t kMaxElements = int64_t{1} << 48;
  if (shape.size() > kMaxRank)
    return Invalid("the rank is ", shape.size(), ", and the limit is ", kMaxRank);
  int64_t extent = 1;
  for (const int64_t size : shape) {
    if (size < 0) return Invalid("the shape ", ToString(shape), " has a negative size");
    if (__builtin_mul_overflow(extent, std::max<int64_t>(size, 1), &extent) ||
        extent > kMaxElements)
      return Invalid("the shape ", ToString(shape), " is too large");
  }
  return absl::OkStatus();
}

std::string ToString(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ","), "]");
}

Dims ToDims(std::span<const int64_t> sizes) { return {sizes.begin(), sizes.end()}; }

std::optional<Shape> KnownShape(const Dims& dims) {
  Shape shape;
  for (const Dim& dim : dims) {
    if (!dim.size) return std::nullopt;
    shape.push_back(*dim.size);
  }
  return shape;
}

bool SameDims(const Dims& a, const Dims& b) { return std::ranges::equal(a, b, &Dim::SameAs); }

Dim Merge(const Dim& a, const Dim& b) { return a.size || (!b.size && !a.name.empty()) ? a : b; }

absl::StatusOr<Dims> Broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  auto dim = result.end() - std::ssize(shorter);
  for (const Dim& other : shorter) {
    if (other.size != 1 && !dim->SameAs(other)) {
      if (dim->size != 1 && dim->Contradicts(other)) {
        return Invalid("the shapes ", ToString(a), " and ", ToString(b), " do not broadcast");
      }
      if (dim->size == 1 || other.size) {
        *dim = other;
      } else if (!dim->size) {
        *dim = Dim();  // either of two differently named dimensions may turn out to be 1
      }
    }
    ++dim;
  }
  return result;
}

std::string ToString(const Dims& dims) {
  const auto append = [](std::string* out, const Dim& dim) {
    if (dim.size) {
      absl::StrAppend(out, *dim.size);
    } else {
      out->append(dim.name.empty() ? "?" : dim.name);
    }
  };
  return absl::StrCat("[", absl::StrJoin(dims, ",", append), "]");
}

absl::StatusOr<int> NormalizeAxis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    return Invalid("axis ", axis, " is out of range for rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

absl::StatusOr<std::vector<int>> NormalizeAxes(std::span<const int64_t> axes, size_t rank) {
  std::vector<int> result;
  for (const int64_t given : axes) {
    COFACTOR_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(given, rank));
    if (std::ranges::count(result, axis) != 0) return Invalid("axis ", axis, " is given twice");
    result.push_back(axis);
  }
  return result;
}

bool MayBeEqual(const TensorType& a, const TensorType& b) {
  return a.dtype == b.dtype &&
         (!a.dims || !b.dims ||
          std::ranges::equal(*a.dims, *b.dims, std::not_fn(&Dim::Contradicts)));
}

std::string ToString(const TensorType& type) {
  return absl::StrCat(NameOf(type.dtype), type.dims ? ToString(*type.dims) : "[...]");
}

}  // namespace cofactor
