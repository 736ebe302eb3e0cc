// Eigenvalues or singular values that are equal but for rounding. The rules drop the terms that
// would divide by their difference.
#pragma once

#include <span>

#include "cofactor/runtime/graph.h"

namespace cofactor {

// Two of n values tie if they differ by at most n·TieWidth·max|value|.
inline double TieWidth(DType dtype) { return 4 * EpsilonOf(ComputedTypeOf(dtype)); }

// "singular values 0 and 1 of matrix [3] tie", or "" if the node's outputs have no tie.
std::string DescribeTie(const Node& node, std::span<const Tensor> outputs);

}  // namespace cofactor
