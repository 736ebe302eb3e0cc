// What the files of this family bring to its definitions.
#pragma once

#include "cofactor/ops/linalg/matrix_op.h"
#include "cofactor/runtime/graph/registry.h"

namespace cofactor {

// The item rules of the factorisations. The last is for Eigh and Svd.
std::optional<ItemWork> EliminationWork(const NodeView& view);
std::optional<ItemWork> QrWork(const NodeView& view);
std::optional<ItemWork> SpectrumWork(const NodeView& view);

// SessionOptions::check_condition: a pass, and the operator that its warnings come from.
void DefineConditionCheck(Registry& registry, const std::vector<MatrixOp>& ops);

// The pass that spares an Lstsq its SVD, for the matrices that a QR proves to have full rank.
void AddLeastSquaresPass(Registry& registry);

// The operator, and the pass that replaces it by products and a loop.
void DefineMatrixExp(Registry& registry);

void DefineSkew(Registry& registry);

}  // namespace cofactor
