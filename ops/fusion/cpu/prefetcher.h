#pragma once

#include "cofactor/ops/fusion/cpu/tile_program.h"

namespace cofactor::fusion {

// Asks for the memory of the next tile's inputs and of this one's outputs, a little at each call.
// The hardware's prefetcher stays idle while a tile is worked on.
class PortPrefetcher {
 public:
  PortPrefetcher(const TileProgram& program, const KernelArgs& args, Index first, Index lanes)
      : program_(program), args_(args), first_(first), lanes_(lanes) {}

  COFACTOR_PORTABLE void Fetch(Index bytes) {
    constexpr int kLineBytes = 64;
    constexpr int kSecondLevel = 2;
    for (; bytes > 0 && (next_ < end_ || NextPort()); bytes -= kLineBytes, next_ += kLineBytes)
      __builtin_prefetch(reinterpret_cast<void*>(next_), 0, kSecondLevel);
  }

 private:
  bool NextPort() {
    for (; input_ < program_.inputs.size(); ++input_) {
      const Port& port = program_.inputs[input_].port;
      if (!port.map.is_uniform()) return Begin(port, args_.inputs[input_++], first_ + lanes_);
    }
    if (output_ == program_.outputs.size()) return false;
    const Port& port = program_.outputs[output_].port;
    return Begin(port, args_.outputs[output_++], first_);
  }

  bool Begin(const Port& port, const void* data, Index first) {
    const size_t item_bytes = port.size * SizeOf(RealTypeOf(port.dtype));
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
