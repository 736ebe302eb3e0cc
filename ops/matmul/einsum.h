#pragma once

#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {

// An equation with a letter for every axis: no ellipsis, and the output spelled out.
struct EinsumEquation {
  static absl::StatusOr<EinsumEquation> Parse(std::string_view text, const std::vector<int>& ranks);
  // That of a node in a graph, whose inputs have known ranks.
  static EinsumEquation Of(const Node& node, const std::vector<Value>& inputs);

  std::vector<std::string> inputs;
  std::string output;
};

absl::Status EinsumRule(ShapeContext& context);

// Into transposes, sums and MatMul.
std::vector<Value> LowerEinsum(const Replacement& replacement);

}  // namespace cofactor
