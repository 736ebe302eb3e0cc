#pragma once

#include "cofactor/ops/reduce/problem.h"
#include "cofactor/runtime/graph/registry.h"

namespace cofactor {

// Each without its memory.
absl::StatusOr<ReduceProblem> ReduceProblemOf(const KernelRequest& request);
CumulativeProblem CumulativeProblemOf(const KernelRequest& request);

using ReduceLoop = std::function<void(const ReduceProblem&, const KernelArgs&, int threads)>;

// For the reduction `op`, and for the pool that is that reduction of each window.
void AddReduceKernel(Registry& registry, std::string_view op, DeviceKind device, DType dtype,
                     const ReduceLoop& loop, size_t workspace_bytes = 0);

using CumulativeLoop = std::function<void(const CumulativeProblem&, Stream&, int threads)>;

KernelFactory CumulativeKernel(CumulativeLoop loop);

// The batch is the axes before the first that is reduced.
ItemRanks ReductionBatch(const NodeView& view);

// For a reduction whose step is the elementwise operator `step`.
ItemRule ReductionWork(const std::string& step);

}  // namespace cofactor
