#pragma once

#include "cofactor/runtime/cpu/strided_loop.h"

namespace cofactor {

// Cuts a walk into blocks of consecutive positions, within all of which an operand moves alike. A
// table of those moves replaces the nested loops, which cost more than the work on a short axis.
template <int kOperands>
class BlockedWalk {
 public:
  static constexpr Index kMaxBlock = 256;

  // A block takes the last axes whole, and as much of the one before as fits.
  explicit BlockedWalk(const Strided<kOperands>& walk, Index max_block = kMaxBlock)
      : blocks_(walk) {
    for (int i = 0; i < kOperands; ++i) operands_[i].moves[0] = 0;
    while (true) {
      const int axis = blocks_.rank - 1;
      const Index steps = std::min(walk.sizes[axis], std::min(max_block, kMaxBlock) / size_);
      span_ = size_ * walk.sizes[axis];
      for (int i = 0; i < kOperands; ++i) {
        operands_[i].Repeat(size_, steps, walk.strides[i][axis]);
        blocks_.strides[i][axis] *= steps;
      }
      size_ *= steps;
      blocks_.sizes[axis] = (walk.sizes[axis] + steps - 1) / steps;
      if (axis == 0 || size_ < span_) break;
      --blocks_.rank;
    }
    blocks_.count = walk.count / span_ * blocks_.inner_size();
  }

  struct Operand {
    void Repeat(Index size, Index steps, Index stride) {
      for (Index e = size; e < steps * size; ++e) moves[e] = moves[e - size] + stride;
      is_dense &= steps == 1 || stride == size;
      is_still &= steps == 1 || stride == 0;
    }

    Index moves[kMaxBlock];  // from the start of a block to each of its positions
    bool is_dense = true;    // moves[e] = e
    bool is_still = true;    // moves[e] = 0
  };

  const Operand& operand(int i) const { return operands_[i]; }
  Index block_size() const { return size_; }
  Index blocks() const { return blocks_.count; }

  // Calls visit(position, offsets, length) at the start of each of the blocks [begin, end).
  template <class Visitor>
  void ForEachBlock(Index begin, Index end, Visitor visit) const {
    ForEachRun(blocks_, begin, end, [&](Index block, auto offsets, Index count) {
      const Index start = block / blocks_.inner_size() * span_;
      for (Index at = block % blocks_.inner_size() * size_; count > 0; --count, at += size_) {
        visit(start + at, offsets, std::min(size_, span_ - at));
        for (int i = 0; i < kOperands; ++i) offsets.at[i] += blocks_.inner_stride(i);
      }
    });
  }

  template <class Visitor>
  void ParallelForEachBlock(int threads, Index cycles_per_position, Visitor visit) const {
    ParallelFor(threads, blocks(), size_ * cycles_per_position,
                [&](Index begin, Index end, int) { ForEachBlock(begin, end, visit); });
  }

 private:
  Strided<kOperands> blocks_;  // a step for each block
  Index size_ = 1;
  Index span_ = 1;  // the positions in a run of blocks_, whose last block may be short
  Operand operands_[kOperands];
};

}  // namespace cofactor
