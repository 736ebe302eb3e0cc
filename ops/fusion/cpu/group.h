#pragma once

#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::fusion {

inline bool AddsAProduct(ScalarOp op) {
  return op == ScalarOp::kMulAdd || op == ScalarOp::kNegMulAdd;
}

// Whether an instruction adds one more product to the sum of products that `sum` is.
bool AddsATerm(const std::vector<Instruction>& code, ScalarId id, ScalarId sum);

// The instructions that `order` lists, which has each operand before its readers.
std::vector<Instruction> InOrder(const std::vector<Instruction>& code, const ScalarIds& order);

// The same program with like instructions side by side, after all constants and loads. The
// interpreter pays for each change of instruction, and far more for each run of calls. Only near
// ones are moved, so that few more values are alive.
std::vector<Instruction> GroupLikeInstructions(const std::vector<Instruction>& code);

}  // namespace cofactor::fusion
