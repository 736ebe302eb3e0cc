// The last passes before machine code.
#pragma once

#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::fusion::x86 {

struct LoweredCode {
  std::vector<Instruction> code;
  ScalarId shared_end = 0;  // what comes before is the same for all items
};

// Selects become masks and blends, and signs are set by bits. Calls are grouped, sums are
// interleaved, and a carried value gets its next as soon as nothing reads it any more. With
// `shares_work`, what all items have in common comes first.
LoweredCode Lower(const ItemProgram& program, bool shares_work);

}  // namespace cofactor::fusion::x86
