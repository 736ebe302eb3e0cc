#include "cofactor/ops/linalg/composed/condition.h"
#include "cofactor/ops/linalg/composed/least_squares.h"
#include "cofactor/ops/linalg/composed/matrix_exp.h"
#include "cofactor/ops/register.h"

namespace cofactor {

void DefineLinalgOps(Registry& registry) {
  std::vector<MatrixOp> ops = EliminationOps();
  std::ranges::move(DecompositionOps(), std::back_inserter(ops));
  for (const MatrixOp& op : ops) Define(registry, ToOpDef(op));
  DefineConditionCheck(registry, ops);
  DefineMatrixExp(registry);
  AddLeastSquaresPass(registry);
}

}  // namespace cofactor
