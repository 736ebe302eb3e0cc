// A region as the CPU runs it: on a tile of items, one in each SIMD lane. Each number has a slot,
// which is a few consecutive vectors, the tile's banks.
#pragma once

#include "cofactor/ops/fusion/ir/item_program.h"
#include "cofactor/runtime/kernel/kernel.h"

namespace cofactor::fusion {

// The widest vectors in a tile. They share the decoding of each instruction, and hide one another's
// latency.
inline constexpr int kMaxBanks = 2;
// The calls of one function that are made at once.
inline constexpr int kMaxCalls = 32;

struct TileProgram {
  struct SlottedArgument {
    Argument argument;
    int first_slot;
  };

  std::vector<SlottedArgument> inputs;
  std::vector<SlottedArgument> outputs;
  std::vector<std::pair<int, double>> constants;  // slots and their numbers
  int slots = 0;
  int largest_argument = 0;
  int64_t slots_to_prefetch = 0;  // with each run of instructions, to get through the arguments

  // Runs of instructions with one ScalarOp: the op, their count, and then for each the slots of its
  // result and its operands. A run of kCall has its function before them, and always two operands.
  // Each of a run of kMulAdd is a whole sum: its result, its first term, the count of its products,
  // and their factors. The first factor of a product that is subtracted is written as ~slot.
  std::vector<int> code;
  // For each function, its CPU kernel for 1, 2, 4, ... kMaxCalls·kMaxBanks of the widest vectors.
  std::vector<std::vector<Kernel>> functions;
};

absl::StatusOr<TileProgram> Encode(const ItemProgram& program);

// Works on the items [begin, end), with a workspace that is the caller's alone.
using TileRange = absl::Status (*)(const TileProgram&, const KernelArgs&, Index begin, Index end,
                                   std::byte* workspace);

// Code for the best SIMD target of this machine.
TileRange TileInterpreter(DType dtype, int banks);
size_t TileWorkspaceBytes(const TileProgram& program);

}  // namespace cofactor::fusion
