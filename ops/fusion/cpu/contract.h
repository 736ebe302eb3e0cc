#pragma once

#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::fusion {

// The same program, in which a product that only an addition reads is part of that addition, as a
// compiler would make it. A difference of products stays as it is, so that equal ones give zero.
std::vector<Instruction> ContractProducts(const std::vector<Instruction>& code);

}  // namespace cofactor::fusion
