// Rewrites loops, as people write them, so that an iteration costs no more than it must.
//
// - What is the same in each iteration is done before the loop.
// - A loop that reads z[i] or z[i:i+k] becomes a Scan over those rows. So does any loop with a
//   count that stacks values, since its shapes are then known.
// - A buffer that is only written, a row at a time, is filled after the loop from a stack of rows.
//
// The gradient of z[i] or of a write to a buffer takes time for the whole tensor, so without the
// last two that of the loop would be quadratic.
#pragma once

#include "cofactor/runtime/graph/graph.h"

namespace cofactor {

// A gradient keeps something of each iteration anyway. So it is worth stacking writes at any index
// for it, and running a loop that has a condition once to count its iterations.
enum class TidyFor { kRunning, kGradient };

absl::StatusOr<Graph> WithTidyLoops(Graph graph, TidyFor purpose);

}  // namespace cofactor
