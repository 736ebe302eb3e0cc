// Cuts a program into segments, which become kernels of their own. NVRTC's time grows much faster
// than the size of a kernel, and several kernels compile at once.
#pragma once

#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::fusion {

// An output is written a chunk at a time: this many neighbouring elements of each item.
inline constexpr int kChunkElements = 32;

struct Segments {
  // The instructions of each, without constants and loads, but with those of rows. The stores of a
  // chunk follow one another.
  std::vector<ScalarIds> steps;
  // For each instruction, where its result waits in memory for later segments, or −1.
  std::vector<int> slot;
  int slots = 0;
};

Segments CutIntoSegments(const ItemProgram& program);

}  // namespace cofactor::fusion
