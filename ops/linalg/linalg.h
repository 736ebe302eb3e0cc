// Linear algebra on stacks of matrices. A matrix is the last two axes, and the axes before them
// broadcast. docs/operators.md has the contracts.
//
// Each function that can meet a singular matrix has two forms. The plain one fails the run. The one
// named ...WithInfo never does: that matrix's results are NaN, and `info` says why.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

template <class Result>
struct WithInfo {
  Result result;
  // int32, one for each matrix of the first input: 0 for success, k > 0 if the k-th pivot is zero,
  // -1 if the matrix holds NaN or infinity, -2 if an iteration did not converge.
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
  Value values;   // ascending; complex ones by their real, and then their imaginary part
  Value vectors;  // in columns; computed only if they are used
};

// Of a Hermitian matrix, whose values are real.
EigenPairs Eigh(Value a, const HermitianOptions& options = {});
WithInfo<EigenPairs> EighWithInfo(Value a, const HermitianOptions& options = {});

// Of any square matrix. Values and vectors are complex.
EigenPairs Eig(Value a);
WithInfo<EigenPairs> EigWithInfo(Value a);

struct QrFactors {
  Value q;  // computed only if it is used
  Value r;
};

// Q has min(m, n) columns, or with `complete` m.
QrFactors Qr(Value a, bool complete = false);

// A = U·diag(S)·Vh. U and Vh are computed only if they are used.
struct SingularTriples {
  Value u;
  Value s;  // real and descending
  Value vh;
};

SingularTriples Svd(Value a, bool full_matrices = false);
WithInfo<SingularTriples> SvdWithInfo(Value a, bool full_matrices = false);

// Singular values up to max(atol, rtol·s₁) count as zero. Both are real, and broadcast over the
// batch.
struct Cutoff {
  Value rtol = {};  // by default max(min(m, n), √max(m, n))·eps
  Value atol = {};  // by default 0
};

Value Pinv(Value a, const Cutoff& cutoff = {});
WithInfo<Value> PinvWithInfo(Value a, const Cutoff& cutoff = {});

struct LeastSquares {
  Value x;     // of those that minimise ‖A·X − B‖, the one with the least norm
  Value rank;  // int32
  Value s;     // the singular values of A
};

LeastSquares Lstsq(Value a, Value b, const Cutoff& cutoff = {});
WithInfo<LeastSquares> LstsqWithInfo(Value a, Value b, const Cutoff& cutoff = {});

Value MatrixExp(Value a);

Value Det(Value a);

struct SignedLog {
  Value sign;
  Value logabsdet;  // real
};

SignedLog Slogdet(Value a);

// The matrix of cofactors, det(A)·A⁻ᵀ, which a singular matrix has too.
Value Cofactor(Value a);

// From a real v [..., 3] to the skew-symmetric matrix S [..., 3, 3] with S·w = v × w.
inline Value Skew(Value v) { return Apply("Skew", {v}); }

}  // namespace cofactor
