// Diagonals and triangles of the matrices in the last two axes. A positive offset lies above the
// main diagonal.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

Value Diagonal(Value a, int64_t offset = 0);
Value Trace(Value a, int64_t offset = 0);
// The square matrices that have the last axis of `diagonal` there, and zeros elsewhere.
Value DiagonalMatrix(Value diagonal, int64_t offset = 0);

// Between an n×n matrix and the n·(n + 1)/2 elements of one triangle, row by row, as NumPy's
// tril_indices and triu_indices have them. The other triangle comes back as zeros. n must be known.
Value PackTriangle(Value a, bool upper = false);
Value UnpackTriangle(Value packed, bool upper = false);

}  // namespace cofactor
