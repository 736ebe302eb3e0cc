// Registration is explicit, since linkers drop static initialisers.
#pragma once

#include "cofactor/runtime/graph/registry.h"

namespace cofactor {

// Every built-in operator, with its CPU kernels.
void RegisterOps(Registry& registry);

// Registry::AddOp for a built-in operator, where a refusal is a bug.
void Define(Registry& registry, OpDef op);

void DefineComplexOps(Registry& registry);
void DefineControlOps(Registry& registry);
void DefineConvolution(Registry& registry);
void DefineElementwiseOps(Registry& registry);
void DefineGridSample(Registry& registry);
void DefineIndexOps(Registry& registry);
void DefineLinalgOps(Registry& registry);
void DefineMatMulOps(Registry& registry);
void DefineNnOps(Registry& registry);
void DefinePooling(Registry& registry);
void DefineRandomOps(Registry& registry);
void DefineReduceOps(Registry& registry);
void DefineRequire(Registry& registry);
void DefineShapeOps(Registry& registry);
void DefineSignalOps(Registry& registry);
void DefineSortOps(Registry& registry);
void DefineSumToShape(Registry& registry);
void DefineWindowOps(Registry& registry);

namespace cpu {
void RegisterElementwiseKernels(Registry& registry);
void RegisterFusion(Registry& registry);
void RegisterIndexKernels(Registry& registry);
void RegisterLinalgKernels(Registry& registry);
void RegisterMatMulKernels(Registry& registry);
void RegisterNnKernels(Registry& registry);
void RegisterReduceKernels(Registry& registry);
void RegisterShapeKernels(Registry& registry);
void RegisterSignalKernels(Registry& registry);
void RegisterSortKernels(Registry& registry);
}  // namespace cpu

namespace c {
class Rules;
void AddControlRules(Rules& rules);
void AddDecompositionRules(Rules& rules);
void AddElementwiseRules(Rules& rules);
void AddEliminationRules(Rules& rules);
void AddIndexRules(Rules& rules);
void AddMatMulRules(Rules& rules);
void AddNnRules(Rules& rules);
void AddReduceRules(Rules& rules);
void AddShapeRules(Rules& rules);
void AddSignalRules(Rules& rules);
void AddSortRules(Rules& rules);
}  // namespace c

// In the CUDA library.
namespace cuda {
void RegisterElementwiseKernels(Registry& registry);
void RegisterFusion(Registry& registry);
void RegisterIndexKernels(Registry& registry);
void RegisterLinalgKernels(Registry& registry);
void RegisterMatMulKernels(Registry& registry);
void RegisterNnKernels(Registry& registry);
void RegisterReduceKernels(Registry& registry);
void RegisterShapeKernels(Registry& registry);
void RegisterSignalKernels(Registry& registry);
}  // namespace cuda

}  // namespace cofactor
