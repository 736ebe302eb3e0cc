// Linear algebra on stacks of matrices. A matrix is the last two axes, and the axes before them
// broadcast. docs/operators.md has the contracts.
//
// Each function that can meet a singular matrix has two forms. The plain one fails the run. The one
// named ...WithInfo never does: that matrix's results are NaN, and `info` says why.
#pragma once

#include "cofactor/runtime/builder.h"

namespace cofactor {

template <class Result>
struct WithInfo {
  Result result;
  // int32, one for each matrix of the first input: 0 for success, k > 0 if the k-th pivot is zero,
  // -1 if the matrix holds NaN or infinity.
  Value info;
};

Value Inverse(Value a);
WithInfo<Value> InverseWithInfo(Value a);

// X with A·X = B. B is a matrix, never a stack of vectors.
Value Solve(Value a, Value b);
WithInfo<Value> SolveWithInfo(Value a, Value b);

struct LuFactors {
  Value lu;      // a unit L below the diagonal, and U on and above it
  Value pivots;  // int32: row k was swapped with row pivots[k], counting from 1
};

LuFactors LuFactor(Value a);
// The factors of a singular matrix are complete.
WithInfo<LuFactors> LuFactorWithInfo(Value a);

// X with A·X = B, or with `adjoint` Aᴴ·X = B.
Value LuSolve(const LuFactors& a, Value b, bool adjoint = false);
WithInfo<Value> LuSolveWithInfo(const LuFactors& a, Value b, bool adjoint = false);

struct TriangularOptions {
  bool upper = false;          // which triangle of A is read
  bool left = true;            // A·X = B, or else X·A = B
  bool unit_diagonal = false;  // the diagonal is taken as 1, and not read
};

Value TriangularSolve(Value a, Value b, const TriangularOptions& options = {});
WithInfo<Value> TriangularSolveWithInfo(Value a, Value b, const TriangularOptions& options = {});

struct HermitianOptions {
  bool upper = false;           // which triangle of A is read
  bool symmetric_grad = false;  // PyTorch's (G + Gᴴ)/2, in place of zeros in the other triangle
};

// L with A = L·Lᴴ, or with `upper` U with A = Uᴴ·U. `info` is the order of a leading minor that is
// not positive.
Value Cholesky(Value a, const HermitianOptions& options = {});
WithInfo<Value> CholeskyWithInfo(Value a, const HermitianOptions& options = {});

// X with A·X = B, and A⁻¹, from the Cholesky factor of A.
Value CholeskySolve(Value factor, Value b, bool upper = false);
WithInfo<Value> CholeskySolveWithInfo(Value factor, Value b, bool upper = false);
Value CholeskyInverse(Value factor, bool upper = false);
WithInfo<Value> CholeskyInverseWithInfo(Value factor, bool upper = false);

struct EigenPairs {
  Value values;   // ascending
  Value vectors;  // in columns; computed only if they are used
};

// Of a symmetric matrix. `info` is -2 if it did not converge.
EigenPairs Eigh(Value a, const HermitianOptions& options = {});
WithInfo<EigenPairs> EighWithInfo(Value a, const HermitianOptions& options = {});

Value Det(Value a);

struct SignedLog {
  Value sign;
  Value logabsdet;
};

SignedLog Slogdet(Value a);

// The matrix of cofactors, det(A)·A⁻ᵀ, which a singular matrix has too.
Value Cofactor(Value a);

}  // namespace cofactor
