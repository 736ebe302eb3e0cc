// The operators built on unitary transformations, as every kernel tier on every device sees them.
#pragma once

#include "cofactor/ops/linalg/info.h"

namespace cofactor {

enum class Decomposition { kQr, kEigh, kSvd, kEig };

// Calls visit.template operator()<kTask>() with `task` as a constant.
template <class Visitor>
auto VisitDecomposition(Decomposition task, Visitor visit) {
  switch (task) {
    case Decomposition::kQr: return visit.template operator()<Decomposition::kQr>();
    case Decomposition::kEigh: return visit.template operator()<Decomposition::kEigh>();
    case Decomposition::kSvd: return visit.template operator()<Decomposition::kSvd>();
    default: return visit.template operator()<Decomposition::kEig>();
  }
}

// Of each vector, the first component that is at least this part of the largest is positive.
inline constexpr double kLeadingComponent = 0.99;

// An odd multiple of the threads that share a column, which spreads neighbouring columns over the
// banks or the sets of a cache.
COFACTOR_PORTABLE constexpr Index PaddedColumn(int rows, int subgroup) {
  return ((Index{rows} + subgroup - 1) / subgroup | 1) * subgroup;
}

struct DecompositionShape {
  COFACTOR_PORTABLE constexpr int steps() const { return m < n ? m : n; }

  // The matrix that is worked on. Svd takes the adjoint of a wide one.
  COFACTOR_PORTABLE constexpr bool wide() const { return task == Decomposition::kSvd && m < n; }
  COFACTOR_PORTABLE constexpr int rows() const { return wide() ? n : m; }
  COFACTOR_PORTABLE constexpr int columns() const { return wide() ? m : n; }
  // The columns of its Q, or its left singular vectors, that have room in the work.
  COFACTOR_PORTABLE constexpr int width() const {
    if (task == Decomposition::kEigh || task == Decomposition::kEig) return 0;
    return complete && with_vectors ? rows() : steps();
  }
  COFACTOR_PORTABLE constexpr int lines() const {
    return width() > columns() ? width() : columns();
  }

  COFACTOR_PORTABLE constexpr Index WorkElements(int subgroup = 1) const {
    return PaddedColumn(rows(), subgroup) * (Index{columns()} + width()) +
           PaddedColumn(columns(), subgroup) *
               (Index{4} + (task == Decomposition::kQr ? 0 : columns()));
  }

  // The elements in the results of one matrix.
  COFACTOR_PORTABLE constexpr Index LeftElements() const {
    return Index{m} * (complete && with_vectors ? m : steps());
  }
  COFACTOR_PORTABLE constexpr Index RightElements() const {
    return Index{n} * (complete ? (task == Decomposition::kQr ? m : n) : steps());
  }

  // The same with constants, for kernels that unroll. An order of 0 leaves the sizes as they are.
  COFACTOR_PORTABLE constexpr DecompositionShape Fixed(Decomposition known_task, int order) const {
    if (order == 0) return {known_task, m, n, upper, complete, with_vectors};
    return {known_task, order, order, upper, false, with_vectors};
  }

  Decomposition task = Decomposition::kQr;
  int m = 0;
  int n = 0;
  bool upper = false;         // Eigh reads the upper triangle
  bool complete = false;      // `complete` or `full_matrices`
  bool with_vectors = false;  // any of Q, V, U and Vh is wanted
};

struct DecompositionProblem {
  COFACTOR_PORTABLE void SetInfo(Index item, int value) const {
    RecordInfo(info, check, failures, item, value);
  }

  DecompositionShape shape;
  Index count = 0;
  bool check = false;

  // A result that is not wanted is null.
  const void* a = nullptr;
  void* left = nullptr;    // Q, V or U
  void* values = nullptr;  // w or S
  void* right = nullptr;   // R or Vh
  int* info = nullptr;
  FailureSink failures = {};
};

}  // namespace cofactor
