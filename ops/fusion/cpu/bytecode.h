// An item program as the interpreter runs it.
#pragma once

#include "cofactor/ops/fusion/cpu/tile.h"

namespace cofactor::fusion {

// After the slots of the layout come those of the constants, and then the temporary ones.
struct Bytecode {
  struct Loop {
    int64_t count;
    int condition;   // a slot, or −1
    int rows;        // as TileLayout::RowLoopOf
    int length = 0;  // of the code of its body
  };

  std::vector<double> constants;
  std::vector<Loop> loops;
  int slots = 0;
  int64_t slots_to_prefetch = 0;  // with each run of instructions, to get through the arguments

  // Runs of instructions with one ScalarOp: the op, their count, and then for each the slots of its
  // result and its operands.
  // - A run of kCall has its function before them, and always two operands.
  // - Each of a run of kMulAdd is a whole sum: its result, its first term, the count of its
  //   products, and their factors. The first factor of one that is subtracted is written as ~slot.
  // - The load or store of a row has a slot, a place and an element.
  // - A kRepeat has the index of its loop in place of a count, and then its body.
  std::vector<int> code;
};

}  // namespace cofactor::fusion
