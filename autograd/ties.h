// Eigenvalues or singular values that are equal but for rounding. The rules divide by the gaps
// between values, and at a tie that is 0/0.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// Divides the terms of a rule by gaps. Two values tie if their gap is within a few eps of their own
// size. They also tie if the gap is within the rounding of the largest value, as in a null space,
// and the term is only rounding too.
//
// At a tie the quotient is 0 where that is its limit: if the loss reads only vectors and does not
// change as the two turn, or if it reads neither of the two. Otherwise it is NaN.
class Gaps {
 public:
  // These are rows, with an entry for each vector. `dw` is empty if the loss reads no values, and
  // `sizes` are the magnitudes of the vectors' cotangents.
  Gaps(Value w, Value dw, Value sizes) : w_(w), dw_(dw), sizes_(sizes) {}

  // terms[i,j] / gaps[i,j], where the gap is one between the values i and j; 0 unless `present`.
  Value BetweenPairs(Value terms, Value gaps, Value present) const;

  // Each column of terms over its value, which is its gap to a null space; 0 unless `present`.
  Value FromZero(Value terms, Value present) const;

 private:
  // `spread` takes a row to the sum, for each term, of the entries that take part in it.
  Value Reciprocals(Value magnitudes, Value gaps, Value present, Value (*spread)(Value)) const;

  Value w_;
  Value dw_;
  Value sizes_;
};

// Whether `magnitudes` may be the rounding errors of sums whose terms are as large as `sizes`. The
// margin is wide, since the terms come with errors of their own.
Value IsOnlyRounding(Value magnitudes, Value sizes);

// "singular values 0 and 1 of matrix [3] tie", or "" if the node's outputs have no tie.
std::string DescribeTie(const Node& node, std::span<const Tensor> outputs);

}  // namespace cofactor
