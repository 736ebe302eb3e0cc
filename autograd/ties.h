// Eigenvalues or singular values that are equal but for rounding. The rules divide by the gaps
// between values, and at a tie that is 0/0.
#pragma once

#include "cofactor/autograd/rule.h"

namespace cofactor {

// terms / gaps, and 0 unless `present`. A gap is one between the values i and j, or, for each
// column of the terms, that of its value `from_zero`, which is the gap to a null space.
struct Division {
  Value terms;
  Value gaps;
  Value present;
  bool from_zero = false;
};

// Divides the terms of a rule by gaps. Two values tie if their gap is within a few eps of their own
// size. They also tie if the gap is within the rounding of the largest value, as in a null space,
// and the term is only rounding too.
//
// At a tie the quotient is its limit. That is 0 if the loss reads only vectors and does not change
// as the two turn, or if it reads neither of the two. If it mixes values and vectors smoothly, it
// is the quotient of the slopes of term and gap as the values move apart. Otherwise it is NaN.
class Gaps {
 public:
  // `values` is the node's output. The others are rows, with an entry for each vector. `dw` is
  // empty if the loss reads no values, and `sizes` are the magnitudes of the vectors' cotangents.
  Gaps(const RuleContext& context, Value values, Value w, Value dw, Value sizes)
      : context_(context), values_(values), w_(w), dw_(dw), sizes_(sizes) {}

  std::vector<Value> Divide(const std::vector<Division>& divisions) const;

 private:
  // Whether each gap is within this share of its own values, or is only rounding.
  Value IsWithin(const Division& division, double share, Value if_blurred = {}) const;
  Value Reciprocals(const Division& division) const;
  // Builds these values again as they depend on `moved`, which stands for the node's values.
  std::vector<Value> AsFunctionsOf(Value moved, const std::vector<Value>& built) const;
  bool SeesTheLoss(const std::vector<Division>& divisions) const;
  std::vector<Value> WithLimits(const std::vector<Division>& divisions,
                                const std::vector<Value>& near) const;

  const RuleContext& context_;
  Value values_;
  Value w_;
  Value dw_;
  Value sizes_;
};

// Whether the node has a rule that divides by gaps, or holds one that has.
inline bool MayTie(const Node& node) { return node.Contains({"Eigh", "Eig", "Svd"}); }

// Whether `magnitudes` may be the rounding errors of sums whose terms are as large as `sizes`. The
// margin is wide, since the terms come with errors of their own.
Value IsOnlyRounding(Value magnitudes, Value sizes);

// "singular values 0 and 1 of matrix [3] tie", or "" if the node's outputs have no tie.
std::string DescribeTie(const Node& node, std::span<const Tensor> outputs);

}  // namespace cofactor
