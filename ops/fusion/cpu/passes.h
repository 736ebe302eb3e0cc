// Rewrites of an item program that suit the CPU.
#pragma once

#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::fusion {

inline bool AddsAProduct(ScalarOp op) {
  return op == ScalarOp::kMulAdd || op == ScalarOp::kNegMulAdd;
}

// Whether an instruction adds one more product to the sum of products that `sum` is.
bool AddsATerm(const std::vector<Instruction>& code, ScalarId id, ScalarId sum);

// The code of a program, in which a product that only an addition reads is part of that addition,
// as a compiler would make it. A difference of products stays as it is, so that equal ones give
// zero. kGetExponent and kMulByFloorPow2 become calls of two more functions.
std::vector<Instruction> ContractProducts(const ItemProgram& program);

// The same program with like instructions side by side, after all constants and loads. The
// interpreter pays for each change of instruction. Only near ones are moved, so that few more
// values are alive.
std::vector<Instruction> GroupLikeInstructions(const std::vector<Instruction>& code);

}  // namespace cofactor::fusion
