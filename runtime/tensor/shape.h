// Concrete shapes, and the partial ones that a graph has before it meets its inputs.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "cofactor/runtime/status.h"
#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor {

using Shape = absl::InlinedVector<int64_t, 6>;

int64_t Product(std::span<const int64_t> sizes);
// Row-major strides, in elements.
Shape StridesOf(const Shape& shape);
// The position in `shape` of the element with the given row-major offset.
Shape Unravel(int64_t offset, const Shape& shape);
// Refuses negative sizes, too many axes, and shapes whose bytes or strides would overflow.
absl::Status CheckShape(const Shape& shape);
// "[2,3]"
std::string ToString(const Shape& shape);

// One dimension: a known size, or a size known at run time. Those with one name are equal.
struct Dim {
  Dim() = default;
  Dim(std::integral auto known) : size(known) {}
  Dim(const char* label) : name(label) {}
  Dim(std::string label) : name(std::move(label)) {}

  // Whether the two are certain to be equal.
  bool SameAs(const Dim& other) const {
    return size ? size == other.size : !name.empty() && name == other.name;
  }
  // Whether the two are certain to differ.
  bool Contradicts(const Dim& other) const { return size && other.size && size != other.size; }

  std::optional<int64_t> size;
  std::string name;
};

using Dims = std::vector<Dim>;

Dims ToDims(std::span<const int64_t> sizes);
// The sizes, if all are known.
std::optional<Shape> KnownShape(const Dims& dims);
bool SameDims(const Dims& a, const Dims& b);
// The better known of two dimensions that have to be equal.
Dim Merge(const Dim& a, const Dim& b);
// NumPy's broadcasting.
absl::StatusOr<Dims> Broadcast(const Dims& a, const Dims& b);
// "[batch,3,?]"
std::string ToString(const Dims& dims);

// Turns an axis in [-rank, rank) into one in [0, rank).
absl::StatusOr<int> NormalizeAxis(int64_t axis, size_t rank);
// The same for several axes, which must be distinct.
absl::StatusOr<std::vector<int>> NormalizeAxes(std::span<const int64_t> axes, size_t rank);

struct TensorType {
  DType dtype = kNoType;
  std::optional<Dims> dims;  // absent if even the rank is unknown

  std::optional<Shape> shape() const { return dims ? KnownShape(*dims) : std::nullopt; }
};

// Whether some tensor has both types.
bool MayBeEqual(const TensorType& a, const TensorType& b);

// "float32[batch,3,3]"
std::string ToString(const TensorType& type);

}  // namespace cofactor
