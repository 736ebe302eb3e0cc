// Finds groups of nodes that can take a few rows of the batch through all of them, apart from the
// other rows. The CPU runs such a group slab by slab, and a GPU gives each thread block some rows.
#pragma once

#include "absl/functional/function_ref.h"
#include "cofactor/runtime/graph/graph.h"

namespace cofactor::fusion {

// The nodes run in rounds. Each round has a group that needs the whole batch, and then a group that
// works by rows. A node that reads all rows of the latter's results belongs to a later round.
struct GroupId {
  auto operator<=>(const GroupId&) const = default;

  int round = 0;
  bool by_rows = false;
};

// Values are kept by root, the first of a chain of aliases.
struct RowGroups {
  // For the node at a position: which inputs are cut into rows with its outputs, while the others
  // are read whole. None if it cannot work by rows.
  using CutInputs = absl::FunctionRef<std::optional<std::vector<bool>>(size_t)>;
  RowGroups(const Graph& graph, CutInputs cut_inputs_of);

  std::map<GroupId, std::vector<size_t>> nodes;    // an alias is in the group of its root
  std::map<size_t, std::vector<bool>> cut_inputs;  // of the nodes that work by rows
  std::vector<ValueId> roots;
  std::vector<GroupId> made_in;
  std::vector<GroupId> last_read_in;  // after every group, for an output
};

}  // namespace cofactor::fusion
