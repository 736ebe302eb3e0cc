#include "cofactor/ops/register.h"

#include "absl/log/absl_check.h"
#include "cofactor/ops/fusion/c/rule.h"

namespace cofactor {

void Define(Registry& registry, OpDef op) { ABSL_CHECK_OK(registry.AddOp(std::move(op))); }

void RegisterOps(Registry& registry) {
  DefineRandomOps(registry);  // whose pass must see every node that draws
  DefineComplexOps(registry);
  DefineControlOps(registry);
  DefineConvolution(registry);
  DefineElementwiseOps(registry);
  DefineGridSample(registry);
  DefineIndexOps(registry);
  DefineLinalgOps(registry);
  DefineMatMulOps(registry);
  DefineNnOps(registry);
  DefinePooling(registry);
  DefineReduceOps(registry);
  DefineRequire(registry);
  DefineShapeOps(registry);
  DefineSignalOps(registry);
  DefineSortOps(registry);
  DefineSumToShape(registry);
  DefineWindowOps(registry);
  cpu::RegisterElementwiseKernels(registry);
  cpu::RegisterFusion(registry);
  cpu::RegisterIndexKernels(registry);
  cpu::RegisterLinalgKernels(registry);
  cpu::RegisterMatMulKernels(registry);
  cpu::RegisterNnKernels(registry);
  cpu::RegisterReduceKernels(registry);
  cpu::RegisterShapeKernels(registry);
  cpu::RegisterSignalKernels(registry);
  cpu::RegisterSortKernels(registry);
}

c::Rules::Rules() {
  for (const auto add : {AddControlRules, AddDecompositionRules, AddElementwiseRules,
                         AddEliminationRules, AddIndexRules, AddMatMulRules, AddNnRules,
                         AddReduceRules, AddShapeRules, AddSignalRules, AddSortRules})
    add(*this);
}

}  // namespace cofactor
