// The operators built on Gaussian elimination, of which Cholesky is the symmetric form, as every
// kernel tier on every device sees them.
#pragma once

#include "cofactor/ops/linalg/info.h"
#include "cofactor/runtime/kernel/strided.h"

namespace cofactor {

enum class LuTask {
  kInverse,
  kSolve,
  kFactor,
  kLuSolve,
  kTriangularSolve,
  kDeterminant,
  kCofactor,
  kCholesky
};

COFACTOR_PORTABLE constexpr bool HasRightHandSide(LuTask task) {
  return task == LuTask::kSolve || task == LuTask::kLuSolve || task == LuTask::kTriangularSolve;
}

// Whether the first input is yet to be factored.
COFACTOR_PORTABLE constexpr bool Factors(LuTask task) {
  return task != LuTask::kLuSolve && task != LuTask::kTriangularSolve;
}

// Whether a singular matrix gets NaN for its results. One that is not finite always does.
COFACTOR_PORTABLE constexpr bool SingularIsFailure(LuTask task) {
  return task == LuTask::kInverse || task == LuTask::kCholesky || HasRightHandSide(task);
}

// Whether the result has the shape of the first input, and is worked out in its place.
COFACTOR_PORTABLE constexpr bool ReplacesMatrix(LuTask task) {
  return task == LuTask::kInverse || task == LuTask::kFactor || task == LuTask::kCholesky;
}

// Calls visit.template operator()<kTask>() with `task` as a constant.
template <class Visitor>
auto VisitTask(LuTask task, Visitor visit) {
  switch (task) {
    case LuTask::kInverse: return visit.template operator()<LuTask::kInverse>();
    case LuTask::kSolve: return visit.template operator()<LuTask::kSolve>();
    case LuTask::kFactor: return visit.template operator()<LuTask::kFactor>();
    case LuTask::kLuSolve: return visit.template operator()<LuTask::kLuSolve>();
    case LuTask::kTriangularSolve: return visit.template operator()<LuTask::kTriangularSolve>();
    case LuTask::kDeterminant: return visit.template operator()<LuTask::kDeterminant>();
    case LuTask::kCholesky: return visit.template operator()<LuTask::kCholesky>();
    default: return visit.template operator()<LuTask::kCofactor>();
  }
}

// Never an `info`: it fails the run whatever the node's `check`.
inline constexpr int kPivotOutOfRange = -3;

struct LuOptions {
  // Whether the element (i, j) of a triangular matrix is read.
  COFACTOR_PORTABLE bool Reads(int i, int j) const {
    return i == j ? !unit_diagonal : (j > i) == upper;
  }

  // Aᴴ·X = B is Aᵀ·conj(X) = conj(B).
  COFACTOR_PORTABLE bool ConjugatesRhs(LuTask task) const {
    return task == LuTask::kLuSolve && transposed;
  }

  bool transposed = false;  // solve with the transpose of the matrix
  bool upper = false;
  bool unit_diagonal = false;
  bool rhs_transposed = false;  // B and X are stored as k×n
  bool logarithm = false;       // Slogdet, not Det
};

struct LuProblem {
  enum Operand { kA, kB, kPivots };

  COFACTOR_PORTABLE Index count() const { return batch.count; }
  COFACTOR_PORTABLE int steps() const { return m < n ? m : n; }
  // Whether item i of the batch reads item i of the operand.
  COFACTOR_PORTABLE bool IsDense(Operand operand) const {
    return batch.rank == 1 && (batch.inner_stride(operand) == 1 || batch.count == 1);
  }

  // An upper triangle is solved as a lower one, counted from the end. This is where its row i lies.
  COFACTOR_PORTABLE int RowOfLower(int i) const {
    return options.upper != options.transposed ? n - 1 - i : i;
  }

  COFACTOR_PORTABLE void SetInfo(Index item, int value) const {
    RecordInfo(info, check, failures, item, value);
  }

  // The row, from 0, that LuSolve swaps with `row`. A pivot that is out of range swaps nothing.
  COFACTOR_PORTABLE int GivenPivot(Index operand_item, int row, bool& valid) const {
    if (pivots == nullptr) return row;
    const int pivot = pivots[operand_item * n + row];
    if (pivot >= 1 && pivot <= n) return pivot - 1;
    valid = false;
    return row;
  }

  LuTask task = LuTask::kInverse;
  LuOptions options;
  bool check = false;
  int m = 0;  // rows; equal to n, except in LuFactor
  int n = 0;
  int k = 0;         // right-hand sides; n for Inverse and Cofactor
  Strided<3> batch;  // counts the items of each Operand

  const void* a = nullptr;
  const void* b = nullptr;
  const int* pivots = nullptr;
  void* result = nullptr;         // Y, X, LU, the determinant or its sign
  void* second_result = nullptr;  // pivots, or the logarithm
  int* info = nullptr;
  FailureSink failures;
};

}  // namespace cofactor
