#pragma once

#include "cofactor/autograd/solvers/problem.h"

namespace cofactor::solvers {

// All are of the problem's type.
struct Solution {
  Value x;
  Linearisation there;
  Value iterations;
  Value status;  // a SolverStatus
};

// A Loop on the normal equations, and one on QR for a problem that those would spoil.
Solution LevenbergMarquardt(const Problem& problem);

}  // namespace cofactor::solvers
