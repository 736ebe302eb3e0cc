#pragma once

#include "cofactor/ops/nn/problem.h"

namespace cofactor::cpu {

// The points [begin, end) of the whole batch, for float or double.
template <class T>
void Sample(const SamplingProblem& problem, const T* x, const T* grid, T* y, Index begin,
            Index end);

}  // namespace cofactor::cpu
