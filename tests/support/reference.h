// Plain, slow linear algebra that shares no code with the kernels, and matrices to test them on.
#pragma once

#include <random>
#include <vector>

#include "cofactor/runtime/tensor.h"

namespace cofactor::testing {

// In long double, so that a residual measures the result and not its own rounding.
class Matrix {
 public:
  using Real = long double;

  Matrix(int rows, int columns)
      : rows_(rows), columns_(columns), elements_(static_cast<size_t>(rows) * columns) {}
  static Matrix Identity(int rows, int columns);

  int rows() const { return rows_; }
  int columns() const { return columns_; }
  Real& operator()(int i, int j) { return elements_[static_cast<size_t>(i) * columns_ + j]; }
  Real operator()(int i, int j) const { return elements_[static_cast<size_t>(i) * columns_ + j]; }
  const std::vector<Real>& elements() const { return elements_; }

  Matrix operator*(const Matrix& other) const;
  Matrix operator*(Real factor) const;
  Matrix operator-(const Matrix& other) const;
  Matrix Transposed() const;
  // The rest is zero; with `unit_diagonal`, the diagonal is 1.
  Matrix Triangle(bool upper, bool unit_diagonal) const;
  // The largest sum of magnitudes in a column; NaN if there is one.
  Real Norm() const;

 private:
  int rows_;
  int columns_;
  std::vector<Real> elements_;
};

using Matrices = std::vector<Matrix>;

// Matrices of one size, as [count, rows, columns]; and the last two axes of any tensor.
Tensor Stack(const Matrices& matrices, DType dtype);
Matrices Unstack(const Tensor& tensor);

// Textbook elimination with partial pivoting. The pivots count from 1.
struct ReferenceLu {
  explicit ReferenceLu(Matrix a);

  Matrix::Real Determinant() const;
  Matrix Solve(Matrix b) const;
  Matrix Inverse() const { return Solve(Matrix::Identity(lu.rows(), lu.rows())); }

  Matrix lu;
  std::vector<int> pivots;
};

// Pᵀ·L·U
Matrix MultiplyFactors(const Matrix& lu, std::span<const int> pivots);
// By the definition: a determinant for each element.
Matrix CofactorsByMinors(const Matrix& a);

Matrix Gaussian(int rows, int columns, std::mt19937& random);
// With singular values that fall evenly, on a logarithmic scale, from 1 to 1/condition.
Matrix WithCondition(int n, double condition, std::mt19937& random);
// Gaussian, with its rows or its columns scaled from 1 down to 1/spread.
Matrix Graded(int n, double spread, bool by_rows, std::mt19937& random);

}  // namespace cofactor::testing
