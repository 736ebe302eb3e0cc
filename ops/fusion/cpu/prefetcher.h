#pragma once

#include "cofactor/ops/fusion/cpu/tile_program.h"

namespace cofactor::fusion {

// Asks for the memory of the next tile's inputs and of this one's outputs, a little at each call.
// The hardware's prefetcher stays idle while a tile is worked on.
class Prefetcher {
 public:
  Prefetcher(const TileProgram& program, const KernelArgs& args, Index first, Index lanes)
      : program_(program), args_(args), first_(first), lanes_(lanes) {}

  COFACTOR_PORTABLE void Fetch(Index bytes) {
    constexpr int kLineBytes = 64;
    constexpr int kSecondLevel = 2;
    for (; bytes > 0 && (next_ < end_ || NextArgument()); bytes -= kLineBytes, next_ += kLineBytes)
      __builtin_prefetch(reinterpret_cast<void*>(next_), 0, kSecondLevel);
  }

 private:
  bool NextArgument() {
    for (; input_ < program_.inputs.size(); ++input_) {
      const Argument& argument = program_.inputs[input_].argument;
      if (!argument.map.is_uniform())
        return Begin(argument, args_.inputs[input_++], first_ + lanes_);
    }
    if (output_ == program_.outputs.size()) return false;
    const Argument& argument = program_.outputs[output_].argument;
    return Begin(argument, args_.outputs[output_++], first_);
  }

  bool Begin(const Argument& argument, const void* data, Index first) {
    const size_t item_bytes = argument.size * SizeOf(RealTypeOf(argument.dtype));
    next_ = reinterpret_cast<uintptr_t>(data) + first * item_bytes;
    end_ = next_ + lanes_ * item_bytes;
    return true;
  }

  const TileProgram& program_;
  const KernelArgs& args_;
  Index first_;
  Index lanes_;
  size_t input_ = 0;
  size_t output_ = 0;
  uintptr_t next_ = 0;
  uintptr_t end_ = 0;
};

}  // namespace cofactor::fusion
