#pragma once

#include "cofactor/ops/linalg/elimination/cuda/largest.cuh"
#include "cofactor/ops/linalg/elimination/lu_steps-inl.h"

namespace cofactor::cuda {

// LuStep::kInspect by the first kLanes threads. One would wait for each pivot in turn.
template <int kLanes, class Item>
__device__ void InspectPivots(const Item& item, int steps) {
  int first = steps;
  for (int i = threadIdx.x; i < steps; i += kLanes)
    first = min(first, item.PivotFails(i) ? i : steps);
  first = LeastOfLanes<kLanes>(first);
  if (threadIdx.x == 0) item.template Do<scalar::LuStep::kInspect>(first, 0);
}

}  // namespace cofactor::cuda
