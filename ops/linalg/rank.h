// Numerical rank.
#pragma once

#include "cofactor/ops/linalg/linalg.h"

namespace cofactor {

// max(m, n)·eps
Value DefaultRtol(Value a);

// Which of the singular values `s` of `a` count as not zero.
Value AboveCutoff(Value a, Value s, const Cutoff& cutoff);

// How many do, as int32.
Value MatrixRank(Value a, const Cutoff& cutoff = {});

}  // namespace cofactor
