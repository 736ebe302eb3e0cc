// Numerical rank.
#pragma once

#include "cofactor/ops/linalg/linalg.h"

namespace cofactor {

// max(min(m, n), √max(m, n))·eps: about what rounding leaves of a singular value of 0.
Value DefaultRtol(Value a);

// Which of the singular values `s` of `a` count as not zero.
Value AboveCutoff(Value a, Value s, const Cutoff& cutoff);

// How many do, as int32, or -1 for a matrix that is not finite. The default `rtol` here is NumPy's,
// max(m, n)·eps.
Value MatrixRank(Value a, const Cutoff& cutoff = {});

}  // namespace cofactor
