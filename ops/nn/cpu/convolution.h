// With strides of 1, neighbouring positions read neighbouring elements. So vectors run straight
// through an image, and what they find in its margins is left out when they are stored.
#pragma once

#include <vector>

#include "cofactor/ops/nn/problem.h"

namespace cofactor::cpu {

// For float and double.
template <class T>
struct Convolution {
  static constexpr Index kStretch = 48;  // of offsets: a whole number of any target's tiles

  explicit Convolution(const ConvolutionProblem& problem);

  // The stretches [begin, end) of the whole batch.
  void Run(const T* x, const T* w, T* y, Index begin, Index end) const;

  ConvolutionProblem p;
  std::vector<Index> taps;
  // For each offset up to the last position's: 1 if it is one, and how many come before it.
  std::vector<T> is_position;
  std::vector<Index> positions_before;
  Index stretches;  // of one item
};

}  // namespace cofactor::cpu
