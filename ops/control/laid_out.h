// The form in which fusion takes a Scan: a LaidOutScan, which says how often it runs and how it
// goes through each sequence. So it needs no transposed or reversed copies of them.
#pragma once

#include "cofactor/ops/control/loop_parts.h"
#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// An iteration has the position first + step·iteration along the axis, which is 0 or 1.
struct SequenceLayout {
  int64_t axis = 0;
  int64_t first = 0;
  int64_t step = 1;
};

// Counts the sequences that the node reads, and then those that it stacks.
inline SequenceLayout LayoutOfSequence(const Node& node, size_t i) {
  const Ints& all = node.Get<Ints>("layouts");
  return {all[3 * i], all[3 * i + 1], all[3 * i + 2]};
}

// For a simplified graph whose shapes are all known, also in its subgraphs.
absl::StatusOr<Graph> WithLoopsLaidOut(Graph graph);

// Adds a Scan of such a graph to a builder. If it adds up sums over the batch, as the gradient of a
// shared parameter does, then each item keeps its own total, and those are summed afterwards.
std::vector<Value> AddScanWithSumsDeferred(GraphBuilder& builder, Node scan);

// For a body that is yet to be simplified: writes the sums over the batch inside the products of a
// gradient as nodes of their own.
absl::StatusOr<Graph> WithSumsExposed(Graph body);

}  // namespace cofactor
