// A linear-algebra operator states only the dimensions of one item of its batch.
#pragma once

#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {

// From the trailing dimensions of each input to those of each output but `info`.
using ItemDimsRule =
    std::function<absl::StatusOr<std::vector<Dims>>(const std::vector<Dims>&, const Node&)>;

// The matrix whose condition decides the accuracy of a node, from its first input; or none. Rows
// may be permuted.
using SystemMatrix = std::function<Value(const Node&, Value first_input)>;

struct MatrixInput {
  InputDef def;
  size_t item_rank = 2;
};

struct MatrixOp {
  std::string name;
  std::vector<MatrixInput> inputs;
  std::vector<OutputDef> outputs;  // `info` aside
  ItemDimsRule item_dims;
  ItemRule item_rule = {};
  bool has_info = false;
  Attributes attributes = {};
  ReplacementRule lower = {};
  SystemMatrix system_matrix = {};  // for SessionOptions::check_condition
};

std::vector<MatrixOp> EliminationOps();
std::vector<MatrixOp> DecompositionOps();

// Adds the domain, the types, the batch rule, broadcasting of the batch, and `info` with the first
// input's batch.
OpDef ToOpDef(const MatrixOp& op);

// The n of an n×n matrix, or an error that calls it `name`.
absl::StatusOr<Dim> OrderOf(const Dims& matrix, std::string_view name);
// The smaller of a matrix's two dimensions.
Dim StepsOf(const Dims& matrix);
// The `item_dims` of an operator that takes an n×n matrix to another.
absl::StatusOr<std::vector<Dims>> SquareToSquare(const std::vector<Dims>& in, const Node& node);

}  // namespace cofactor
