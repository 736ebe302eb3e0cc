#include "cofactor/ops/linalg/matrix_op.h"

#include "cofactor/ops/batch.h"

namespace cofactor {
namespace {

absl::Status BatchedRule(const MatrixOp& op, ShapeContext& context) {
  Dims batch;
  std::vector<Dims> items;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (!context.has(i)) continue;
    const Dims& dims = context.dims(i);
    const size_t item_rank = op.inputs[i].item_rank;
    if (dims.size() < item_rank) {
      return Invalid(op.inputs[i].def.name, " has the shape ", ToString(dims), ", which is not a ",
                     item_rank == 2 ? "matrix" : "vector");
    }
    items.emplace_back(dims.end() - static_cast<int64_t>(item_rank), dims.end());
    COFACTOR_ASSIGN_OR_RETURN(
        batch, Annotate(Broadcast(batch, BatchOf(dims, item_rank)), "the batches differ"));
  }
  COFACTOR_ASSIGN_OR_RETURN(const std::vector<Dims> results, op.item_dims(items, context.node()));
  for (size_t i = 0; i < results.size(); ++i) context.output(i).type.dims = batch + results[i];
  if (op.has_info) context.output(results.size()).type.dims = BatchOf(context.dims(0));
  return absl::OkStatus();
}

ItemRanks MatrixBatch(const MatrixOp& op, const NodeView& view) {
  ItemRanks ranks{.work = MatrixWork::kFactorisation, .broadcasts = true};
  int batch_rank = 0;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    ranks.inputs.push_back(static_cast<int>(op.inputs[i].item_rank));
    if (view.has(i)) batch_rank = std::max(batch_rank, view.rank(i) - ranks.inputs.back());
  }
  ranks.output = view.output_rank() - batch_rank;
  return ranks;
}

}  // namespace

OpDef ToOpDef(const MatrixOp& op) {
  OpDef def{.name = op.name,
            .domain = std::string(kLinalgDomain),
            .types = kInexactTypes,
            .outputs = op.outputs,
            .attributes = op.attributes,
            .shape_rule = std::bind_front(BatchedRule, op),
            .batch_rule = std::bind_front(MatrixBatch, op),
            .item_rule = op.item_rule,
            .lower = op.lower,
            .has_check = op.has_info};
  for (const MatrixInput& input : op.inputs) def.inputs.push_back(input.def);
  if (op.has_info) def.outputs.push_back({.name = "info", .dtype = kInt32, .optional = true});
  return def;
}

absl::StatusOr<Dim> OrderOf(const Dims& matrix, std::string_view name) {
  if (matrix[0].Contradicts(matrix[1])) {
    return Invalid(name, " is not square: it has ", *matrix[0].size, " rows and ", *matrix[1].size,
                   " columns");
  }
  return Merge(matrix[0], matrix[1]);
}

Dim StepsOf(const Dims& matrix) {
  const Dim& m = matrix[0];
  const Dim& n = matrix[1];
  if (m.size && n.size) return std::min(*m.size, *n.size);
  return m.SameAs(n) ? m : Dim();
}

absl::StatusOr<std::vector<Dims>> SquareToSquare(const std::vector<Dims>& in, const Node& node) {
  COFACTOR_ASSIGN_OR_RETURN(const Dim n, OrderOf(in[0], node.op->inputs[0].name));
  return std::vector<Dims>{Dims{n, n}};
}

}  // namespace cofactor
