#pragma once

#include "cofactor/ops/fusion/cpu/tile.h"

namespace cofactor::fusion {

// Asks for the memory of the next tile's inputs and of this one's outputs, a little at each call.
// The hardware's prefetcher stays idle while a tile is worked on.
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
    const TileLayout& layout = tile_.layout;
    for (; place_ < std::ssize(layout.places); ++place_) {
      const Argument& argument = layout.places[place_].argument;
      if (argument.map.is_uniform() || argument.rows || !kInexactTypes.Has(argument.dtype))
        continue;
      const bool is_input = place_ < layout.inputs;
      const void* const data =
          is_input ? tile_.args.inputs[place_] : tile_.args.outputs[place_ - layout.inputs];
      const Index item_bytes = Index{argument.size} * layout.number_bytes;
      next_ = reinterpret_cast<uintptr_t>(data) +
              (tile_.first + (is_input ? layout.lanes : 0)) * item_bytes;
      end_ = next_ + layout.lanes * item_bytes;
      ++place_;
      return true;
    }
    return false;
  }

  const Tile& tile_;
  int place_ = 0;
  uintptr_t next_ = 0;
  uintptr_t end_ = 0;
};

}  // namespace cofactor::fusion
