#include "cofactor/ops/linalg/composed/diagonal.h"

#include <cmath>

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

// The row-major offsets of a triangle's elements.
Ints TriangleOffsets(int64_t n, bool upper) {
  Ints offsets;
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = upper ? i : 0; j < (upper ? n : i + 1); ++j) offsets.push_back(i * n + j);
  }
  return offsets;
}

Value RefuseShape(Value x, std::string_view needs) {
  return x ? x.builder().Fail(Invalid(needs, ", but got ", ToString(x.info().type))) : x;
}

}  // namespace

Value Diagonal(Value a, int64_t offset) {
  if (!a) return a;
  if (offset != 0) a = Slice(a, offset > 0 ? -1 : -2, std::abs(offset), INT64_MAX);
  if (!a.dim(-2).SameAs(a.dim(-1))) {
    const Value zero = a.builder().Vector({0});
    a = Slice(Slice(a, -2, zero, SizeAlong(a, -1)), -1, zero, SizeAlong(a, -2));
  }
  return Einsum("...ii->...i", {a});
}

Value Trace(Value a, int64_t offset) { return Sum(Diagonal(a, offset), {-1}); }

Value DiagonalMatrix(Value diagonal, int64_t offset) {
  const Value positions = Iota(SizeAlong(diagonal, -1));
  const Value square =
      Where(Equal(Unsqueeze(positions, {1}), positions), Unsqueeze(diagonal, {-1}), 0);
  if (offset == 0) return square;
  const int64_t left = std::max<int64_t>(offset, 0);
  const int64_t above = std::max<int64_t>(-offset, 0);
  return PadAxis(PadAxis(square, -1, left, above), -2, above, left);
}

Value PackTriangle(Value a, bool upper) {
  const std::optional<int64_t> n = a.dim(-1).size;
  if (!n || a.dim(-2).size != n)
    return RefuseShape(a, "PackTriangle needs square matrices of a known order");
  const Value flat = Reshape(a, Concat({ShapeOf(a, 0, -2), a.builder().Vector({*n * *n})}, 0));
  return Gather(flat, a.builder().Vector(TriangleOffsets(*n, upper)), -1);
}

Value UnpackTriangle(Value packed, bool upper) {
  const int64_t length = packed.dim(-1).size.value_or(-1);
  const auto n = static_cast<int64_t>(std::sqrt(2 * std::max<int64_t>(length, 0)));
  if (n * (n + 1) / 2 != length)
    return RefuseShape(packed, "UnpackTriangle needs a last axis of a known size n·(n + 1)/2");
  // The other triangle reads a zero that is added at the end.
  Ints sources(n * n, length);
  for (int64_t source = 0; const int64_t offset : TriangleOffsets(n, upper))
    sources[offset] = source++;
  return Gather(PadAxis(packed, -1, 0, 1),
                packed.builder().Constant(Tensor::FromValues({n, n}, sources)), -1);
}

}  // namespace cofactor
