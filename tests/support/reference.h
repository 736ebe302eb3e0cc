// Plain, slow linear algebra that shares no code with the kernels, and matrices to test them on.
#pragma once

#include <random>
#include <vector>

#include "cofactor/runtime/tensor/tensor.h"

namespace cofactor::testing {

// Complex, and in long double, so that a residual measures the result and not its own rounding.
class Matrix {
 public:
  using Real = long double;
  using Element = std::complex<Real>;

  Matrix(int rows, int columns)
      : rows_(rows), columns_(columns), elements_(static_cast<size_t>(rows) * columns) {}
  static Matrix Identity(int rows, int columns);

  int rows() const { return rows_; }
  int columns() const { return columns_; }
  Element& operator()(int i, int j) { return elements_[static_cast<size_t>(i) * columns_ + j]; }
  Element operator()(int i, int j) const {
    return elements_[static_cast<size_t>(i) * columns_ + j];
  }
  const std::vector<Element>& elements() const { return elements_; }

  Matrix operator*(const Matrix& other) const;
  Matrix operator*(Element factor) const;
  Matrix operator-(const Matrix& other) const;
  Matrix Transposed() const;
  Matrix Adjoint() const;
  // The leading rows and columns.
  Matrix Corner(int rows, int columns) const;
  // The rest is zero; with `unit_diagonal`, the diagonal is 1.
  Matrix Triangle(bool upper, bool unit_diagonal) const;
  // The largest sum of magnitudes in a column; NaN if there is one.
  Real Norm() const;

 private:
  int rows_;
  int columns_;
  std::vector<Element> elements_;
};

using Matrices = std::vector<Matrix>;

// Matrices of one size, as [count, rows, columns]; and the last two axes of any tensor.
Tensor Stack(const Matrices& matrices, DType dtype);
Matrices Unstack(const Tensor& tensor);

// Textbook elimination with partial pivoting. The pivots count from 1.
struct ReferenceLu {
  explicit ReferenceLu(Matrix a);

  Matrix::Element Determinant() const;
  Matrix Solve(Matrix b) const;
  Matrix Inverse() const { return Solve(Matrix::Identity(lu.rows(), lu.rows())); }

  Matrix lu;
  std::vector<int> pivots;
};

// Pᵀ·L·U
Matrix MultiplyFactors(const Matrix& lu, std::span<const int> pivots);
// By the definition: a determinant for each element.
Matrix CofactorsByMinors(const Matrix& a);

// Householder's QR with LAPACK's signs. Q is square.
struct ReferenceQr {
  explicit ReferenceQr(Matrix a);

  Matrix q;
  Matrix r;
};

// By a long Taylor series of A/2ˢ, and squaring.
Matrix ReferenceExp(const Matrix& a);

// The source of random matrices, which are complex if it is.
struct Random : std::mt19937 {
  using std::mt19937::mt19937;
  bool complex = false;
};

Matrix Gaussian(int rows, int columns, Random& random);
// With these singular values, and random vectors.
Matrix WithSingularValues(int rows, int columns, const std::vector<double>& values, Random& random);
// Half of its singular values are 3, and the others are 1.
Matrix WithRepeatedValues(int rows, int columns, Random& random);
// With singular values that fall evenly, on a logarithmic scale, from 1 to 1/condition.
Matrix WithCondition(int n, double condition, Random& random);
// Gaussian, with its rows or its columns scaled from 1 down to 1/spread.
Matrix Graded(int n, double spread, bool by_rows, Random& random);

}  // namespace cofactor::testing
