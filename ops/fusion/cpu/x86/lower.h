// The last passes before machine code.
#pragma once

#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::fusion::x86 {

// The numbers of one item share vectors of this size, with AVX-512 too: rows are short.
inline constexpr int kPackBytes = 32;
inline constexpr int kMaxLanesInPack = kPackBytes / sizeof(float);
inline int LanesInPack(DType dtype) { return kPackBytes / static_cast<int>(SizeOf(dtype)); }

struct LoweredCode {
  std::vector<Instruction> code;
  ScalarId shared_end = 0;  // what comes before is the same for all items
  // The lanes of each constant that has several numbers. Its `count` is 1 for the first of these.
  std::vector<std::array<double, kMaxLanesInPack>> tables = {};
};

inline bool CallsTheSame(const Instruction& i, const Instruction& call) {
  return i.op == ScalarOp::kCall && i.target == call.target && i.is_vector == call.is_vector;
}

enum class Items { kOne, kOneTile, kManyTiles };

// Selects become masks and blends, and signs are set by bits. Calls are grouped, sums are
// interleaved, and a carried value gets its next as soon as nothing reads it any more. With many
// tiles, what all items have in common comes first.
LoweredCode Lower(const ItemProgram& program, Items items);

// Code for one item in which like instructions of a node are one, on a vector, wherever that saves
// more than it costs to put the operands in their lanes. Only long sums round differently.
LoweredCode PackIntoVectors(const ItemProgram& program, const std::vector<Instruction>& code);

}  // namespace cofactor::fusion::x86
