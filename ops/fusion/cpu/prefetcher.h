#pragma once

#include "cofactor/ops/fusion/cpu/tile.h"

namespace cofactor::fusion {

// Asks for the memory of the next tile's inputs and of this one's outputs, a little at each call.
class Prefetcher {
 public:
  explicit Prefetcher(const Tile& tile) : tile_(tile) {}

  COFACTOR_PORTABLE void Fetch(Index bytes) {
    constexpr int kLineBytes = 64;
    constexpr int kSecondLevel = 2;
    for (; bytes > 0 && (next_ < end_ || NextArgument()); bytes -= kLineBytes, next_ += kLineBytes)
      __builtin_prefetch(reinterpret_cast<void*>(next_), 0, kSecondLevel);
  }

 private:
  bool NextArgument() {
    for (; place_ < std::ssize(tile_.layout.places); ++place_) {
      if (const int bytes = tile_.layout.BytesToPrefetch(place_); bytes > 0) {
        next_ = reinterpret_cast<uintptr_t>(tile_.cursors[place_++]);
        end_ = next_ + bytes;
        return true;
      }
    }
    return false;
  }

  const Tile& tile_;
  int place_ = 0;
  uintptr_t next_ = 0;
  uintptr_t end_ = 0;
};

}  // namespace cofactor::fusion
