// An image is first copied, with its padding, into planes in which neighbouring positions read
// neighbouring elements: with a stride of 2, its even and its odd columns go to different planes.
// Vectors then run straight through a plane, and what they find in the margins between its rows is
// left out when they are stored.
#pragma once

#include "cofactor/ops/nn/convolution.h"
#include "cofactor/runtime/kernel/kernel.h"

namespace cofactor::cpu {

// Offsets count elements of an item's planes.
struct PlaneLayout {
  // Elements of a channel that go to consecutive offsets.
  struct Row {
    Index from, to, count;
  };

  explicit PlaneLayout(const ConvolutionSizes& sizes);

  std::vector<Row> rows;
  Index row_stride;         // in the image
  Index channel_size = 1;   // of all its planes
  std::vector<Index> taps;  // the offset of each weight's element, for the first position
  // For each offset up to the last position's: how many positions come before it.
  std::vector<Index> positions_before;
};

// For float and double, and for sizes of which none is 0.
template <class T>
Kernel ConvolutionKernel(const KernelRequest& request);

}  // namespace cofactor::cpu
