// An item program without loops, as statements of C.
#pragma once

#include "cofactor/ops/fusion/c/code.h"
#include "cofactor/ops/fusion/c/routines.h"
#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::c {

struct RegionContext {
  std::vector<std::string> inputs;  // the names of one item's arrays
  std::vector<std::string> outputs;
  const std::vector<Node>& nodes;                    // that Instruction::node counts
  absl::FunctionRef<int(const Node&)> failure_code;  // what a failed check returns
};

// Each piece is the body of one function. Short ones bound the stack, whatever the compiler's
// options, and keep its time linear. They hand values on in the array `saved`.
struct RegionCode {
  std::vector<Code> pieces;
  int64_t saved = 0;
};

RegionCode WriteRegion(const fusion::ItemProgram& program, const RegionContext& context,
                       Routines& routines);

}  // namespace cofactor::c
