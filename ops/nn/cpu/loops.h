#pragma once

#include "cofactor/ops/nn/problem.h"

namespace cofactor::cpu {

// The rows [begin, end), of float or double.
template <class T>
void NormalizeRows(const RowProblem& problem, Index begin, Index end);

// The points [begin, end) of the whole batch, for float or double.
template <class T>
void Sample(const SamplingProblem& problem, const T* x, const T* grid, T* y, Index begin,
            Index end);

}  // namespace cofactor::cpu
