// Linear algebra that is made of a few operators, with NumPy's meaning.
#pragma once

#include "cofactor/ops/linalg/linalg.h"

namespace cofactor {

struct LqFactors {
  Value l;
  Value q;  // with orthonormal rows
};

// A = L·Q, the adjoint of the QR of Aᴴ.
LqFactors Lq(Value a, bool complete = false);

// By repeated squaring. A negative exponent inverts A first.
Value MatrixPower(Value a, int64_t exponent);

// Of vectors of three elements along an axis. Nothing is conjugated.
Value Cross(Value a, Value b, int64_t axis = -1);

struct FactoredSolution {
  Value x;
  LuFactors factors;  // for LuSolve with other right-hand sides
};

FactoredSolution SolveAndFactor(Value a, Value b);

}  // namespace cofactor
