#include "cofactor/ops/matmul/matmul.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/matmul/einsum.h"
#include "cofactor/ops/matmul/kernel.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

Gradients ProductGradients(Value left, Value right, Value cotangent) {
  // A vector is a row on the left and a column on the right.
  const Ints row_axis = left.rank() == 1 ? Ints{-2} : Ints{};
  const Ints column_axis = right.rank() == 1 ? Ints{-1} : Ints{};
  const Value a = Unsqueeze(Conj(left), row_axis);
  const Value b = Unsqueeze(Conj(right), column_axis);
  const Value g = Unsqueeze(Unsqueeze(cotangent, column_axis), row_axis);
  // An operand without a batch has that summed inside the product, with no matrix for each item.
  // The batch gets letters, since other runtimes refuse to sum over an ellipsis.
  const std::string batch = std::string("abcdefgh").substr(0, std::max(g.rank() - 2, 0));
  const auto sums_batch = [&](Value x) {
    return x.rank() == 2 && !batch.empty() && std::ssize(batch) == g.rank() - 2;
  };
  const Value da = sums_batch(a) ? Einsum(batch + "ij," + batch + "kj->ik", {g, b})
                                 : MatMul(g, MatrixTranspose(b));
  const Value db = sums_batch(b) ? Einsum(batch + "ik," + batch + "ij->kj", {a, g})
                                 : MatMul(MatrixTranspose(a), g);
  return {Squeeze(SumToShapeOf(da, a), row_axis), Squeeze(SumToShapeOf(db, b), column_axis)};
}

Gradients MatMulRule(const RuleContext& c) {
  const auto turned = [&](size_t operand, Value x) {
    return IsTransposed(c.node, operand) ? MatrixTranspose(x) : x;
  };
  const Gradients gradients =
      ProductGradients(turned(0, c.inputs[0]), turned(1, c.inputs[1]), c.cotangents[0]);
  return {turned(0, gradients[0]), turned(1, gradients[1])};
}

// The cotangent takes the operand's place in the equation. An axis whose letter is then found
// nowhere is broadcast, and so is one whose letter repeats, but onto the diagonal only.
Value EinsumOperandGradient(const RuleContext& c, EinsumEquation equation, size_t operand) {
  std::vector<Value> operands = c.inputs;
  for (Value& other : operands) other = Conj(other);
  operands[operand] = c.cotangents[0];
  const Value x = c.inputs[operand];
  const std::string labels = std::exchange(equation.inputs[operand], equation.output);
  const std::string terms = absl::StrJoin(equation.inputs, ",");
  std::string found;
  Ints missing_axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool available =
        absl::StrContains(terms, labels[axis]) && !absl::StrContains(found, labels[axis]);
    available ? found.push_back(labels[axis]) : missing_axes.push_back(axis);
  }
  Value gradient = Unsqueeze(Einsum(terms + "->" + found, operands), missing_axes);
  gradient = SumToShapeOf(Expand(gradient, ShapeOf(x)), x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto first = static_cast<int>(labels.find(labels[axis]));
    if (first != axis) gradient = Where(Equal(Iota(x, first), Iota(x, axis)), gradient, 0);
  }
  return gradient;
}

Gradients EinsumGradients(const RuleContext& c) {
  const EinsumEquation equation = EinsumEquation::Of(c.node, c.inputs);
  Gradients gradients(c.inputs.size());
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (c.needs[i]) gradients[i] = EinsumOperandGradient(c, equation, i);
  }
  return gradients;
}

}  // namespace

void AddMatMulRules(RuleTable& rules) {
  rules["MatMul"] = rules["TransposedMatMul"] = WithKnownRanks(MatMulRule);
  rules["Einsum"] = WithKnownRanks(EinsumGradients);
}

}  // namespace cofactor
