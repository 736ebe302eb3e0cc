#pragma once

#include "cofactor/ops/fusion/cuda/segments.h"
#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::fusion {

// CUDA for `Fused(begin, end, failures, carried, inputs..., outputs..., sizes...)`, with a thread
// for each of the items [begin, end). An input whose map is neither dense nor uniform is followed
// by ⌈2⁶³ / divisor⌉ and the factor of each term. `carried` has the slots, for whole warps.
//
// The text holds numbers and the names of operators, and so neither the size of the batch nor any
// name from a model.
struct SegmentSource {
  std::string text;
  std::vector<int> inputs;  // the arguments that it takes
  std::vector<int> outputs;
  std::vector<int64_t> sizes;  // the counts of its loops, and where their rows are
  int threads_per_block;
  size_t shared_bytes = 0;
};

SegmentSource CudaSource(const ItemProgram& program, const Segments& segments, size_t index,
                         size_t max_shared_bytes);

// The CUDA type of the real numbers in an element.
std::string_view SpellType(DType dtype);

// The CUDA expression for an instruction's result. It calls earlier results v0, v1, ..., and the
// program's inputs in0, in1, ...
std::string SpellValue(const ItemProgram& program, const Instruction& instruction);

}  // namespace cofactor::fusion
