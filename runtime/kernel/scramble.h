// The bijection on 64 bits that all random numbers come from.
#pragma once

#include "cofactor/runtime/kernel/portable.h"

namespace cofactor {

// The finaliser of SplitMix64, twice: one round leaves patterns in the images of consecutive
// numbers. `Bits` is an unsigned integer of 64 bits, or what records that arithmetic in a graph.
template <class Bits>
COFACTOR_PORTABLE Bits Scramble(Bits x) {
  for (int round = 0; round < 2; ++round) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
    x = x ^ (x >> 31);
  }
  return x;
}

}  // namespace cofactor
