// The results of a least-squares problem, with gradients that never go through the iterations.
#pragma once

#include "cofactor/autograd/solvers/problem.h"

namespace cofactor::solvers {

struct Results {
  Value x;
  Value cost;
  Value covariance;
  Value iterations;
  Value status;
};

Results SolveDifferentiably(const Problem& problem);

}  // namespace cofactor::solvers
