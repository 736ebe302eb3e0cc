// The parts of a ItemProgram, as CUDA.
#pragma once

#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::fusion {

// That of its real numbers.
std::string_view SpellType(DType dtype);

// The result of an instruction that has one. Others' are v0, v1, ... and the inputs in0, in1, ...
std::string SpellValue(const ItemProgram& program, const Instruction& instruction);

}  // namespace cofactor::fusion
