// Functions of matrices, and matrix equations, on stacks that broadcast. Each is made of other
// operators, and has a gradient. A matrix for which there is no answer fails like a singular one.
#pragma once

#include "cofactor/ops/linalg/linalg.h"

namespace cofactor {

// Of the Hermitian part of A, which must be positive definite, or for a positive exponent
// semidefinite. A whole exponent needs neither. The gradients are exact where eigenvalues tie.
Value HermitianPower(Value a, double exponent);
inline Value HermitianSqrt(Value a) { return HermitianPower(a, 0.5); }
Value HermitianLog(Value a);

struct PolarFactors {
  Value u;  // with orthonormal columns or rows
  Value p;  // positive semidefinite
};

// A = U·P, or with `left` A = P·U.
PolarFactors Polar(Value a, bool left = false);

// A·V = B·V·diag(w) with Vᴴ·B·V = I, for a Hermitian A and a positive definite B.
EigenPairs GeneralizedEigh(Value a, Value b, const HermitianOptions& options = {});

// The lower Cholesky factor of L·Lᴴ + x·xᴴ, or with `downdate` of L·Lᴴ − x·xᴴ, for vectors x.
Value CholeskyUpdate(Value l, Value x, bool downdate = false);

// X = A·X·Aᴴ + Q. Above order 32, the eigenvalues of A must lie inside the unit circle.
Value SolveDiscreteLyapunov(Value a, Value q);

// The stabilising X = Aᴴ·X·A − Aᴴ·X·B·(R + Bᴴ·X·B)⁻¹·Bᴴ·X·A + Q, for the Hermitian parts of Q and
// R.
Value SolveDiscreteRiccati(Value a, Value b, Value q, Value r);

}  // namespace cofactor
