#pragma once

#include <vector>

namespace cofactor::testing {

// An order in each kernel of either device: unrolled and looped lanes, threads, both widths of warp
// groups, vectors, blocks and the libraries.
inline const std::vector<int> kOrderOfEachTier = {3, 7, 12, 23, 40, 70, 130};

// Every order to 40, and those around the later ends of tiers.
inline std::vector<int> AllOrders() {
  std::vector<int> orders = {47, 48, 49, 63, 64, 65, 95, 96, 97, 118, 119, 120, 127, 128, 129};
  for (int n = 40; n >= 1; --n) orders.insert(orders.begin(), n);
  return orders;
}

}  // namespace cofactor::testing
