#pragma once

#include "cofactor/ops/index/problem.h"
#include "cofactor/runtime/registry.h"

namespace cofactor {

struct IndexLoops {
  void (*gather)(const GatherProblem&, Stream&, int threads);
  void (*scatter)(const ScatterProblem&, Stream&, int threads);
};

void RegisterIndexLoops(Registry& registry, DeviceKind device, IndexLoops loops);

}  // namespace cofactor
