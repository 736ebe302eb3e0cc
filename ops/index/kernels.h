#pragma once

#include "cofactor/ops/index/problem.h"
#include "cofactor/runtime/graph/registry.h"

namespace cofactor {

struct IndexLoops {
  using Loop = void (*)(const IndexProblem&, const KernelArgs&, int threads);

  Loop gather;
  // Rows with one place are applied in order, so that there is one result.
  Loop scatter;
  size_t (*scatter_workspace_bytes)(Index rows) = nullptr;
};

void RegisterIndexLoops(Registry& registry, DeviceKind device, IndexLoops loops);

// Without its memory.
absl::StatusOr<IndexProblem> IndexProblemOf(const KernelRequest& request);

// Whether it may add so many terms to one element that their rounding errors would matter.
bool IsLongSum(const Node& scatter, DType dtype, const Shape& indices);

// From the attribute of a scatter; kNone for a gather.
absl::StatusOr<Reduction> ReductionOf(const Node& node);

}  // namespace cofactor
