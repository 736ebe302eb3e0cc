#pragma once

#include <array>
#include <vector>

#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor::testing {

// An order in each kernel of either device: unrolled and looped lanes, threads, several widths of
// warp groups, vectors, blocks and the libraries.
inline constexpr std::array kOrderOfEachTier = {3, 7, 12, 23, 40, 70, 260};

// Under an emulator, the reference's long double is computed in software twice over.
#ifdef COFACTOR_EMULATED
inline constexpr bool kIsEmulated = true;
#else
inline constexpr bool kIsEmulated = false;
#endif

inline constexpr std::array kComputedTypes = {kFloat32, kFloat64, kComplex64, kComplex128};

// Every order to 40, and those around the later ends of tiers. Complex types get only such ends.
inline std::vector<int> AllOrders(DType dtype) {
  if (kComplexTypes.Has(dtype))
    return {1,  2,  3,  4,  5,  6,  7,  8,  9,  12, 13, 16,  17,  24,
            25, 31, 32, 33, 34, 48, 49, 64, 67, 96, 97, 128, 129, 257};
  std::vector<int> orders = {41, 48, 49, 64, 65, 96, 97, 128, 129, 256, 257};
  for (int n = 40; n >= 1; --n) orders.insert(orders.begin(), n);
  return orders;
}

}  // namespace cofactor::testing
