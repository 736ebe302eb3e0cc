#include "cofactor/ops/linalg/definitions.h"

#include "cofactor/ops/register.h"

namespace cofactor {

void DefineLinalgOps(Registry& registry) {
  std::vector<MatrixOp> ops = EliminationOps();
  std::ranges::move(DecompositionOps(), std::back_inserter(ops));
  for (const MatrixOp& op : ops) Define(registry, ToOpDef(op));
  DefineConditionCheck(registry, ops);
  DefineMatrixExp(registry);
  DefineSkew(registry);
  AddLeastSquaresPass(registry);
}

}  // namespace cofactor
