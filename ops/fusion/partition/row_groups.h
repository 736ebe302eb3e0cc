// Finds the nodes that could take some rows of a batch through all of them, apart from the others.
#pragma once

#include "absl/functional/function_ref.h"
#include "cofactor/runtime/graph/graph.h"

namespace cofactor::fusion {

// Nodes sorted into levels, each of which reads only from itself and those before. Those that can
// be cut into rows have the odd ones. Values are kept by root, the first of a chain of aliases.
struct Levels {
  // For the node at a position: which inputs are cut with its outputs, or none if it cannot be.
  using CutInputs = absl::FunctionRef<std::optional<std::vector<bool>>(size_t)>;
  Levels(const Graph& graph, CutInputs cut_inputs_of);

  std::map<int, std::vector<size_t>> nodes;
  std::map<size_t, std::vector<bool>> cut_inputs;  // of the nodes that can be cut
  std::vector<ValueId> roots;
  std::vector<int> made_in;
  std::vector<int> last_read_in;  // INT_MAX for an output
};

}  // namespace cofactor::fusion
