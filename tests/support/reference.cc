#include "support/reference.h"

#include <cmath>

namespace cofactor::testing {
namespace {

void SwapRows(Matrix& a, int i, int other) {
  for (int j = 0; j < a.columns(); ++j) std::swap(a(i, j), a(other, j));
}

Matrix::Real SumOfParts(Matrix::Element z) { return std::abs(z.real()) + std::abs(z.imag()); }

// Multiplies by a reflection in a random direction.
Matrix Reflected(const Matrix& a, Random& random) {
  const Matrix v = Gaussian(a.rows(), 1, random);
  return a - v * (v.Adjoint() * a) * (2 / (v.Adjoint() * v)(0, 0).real());
}

Matrix::Real Falling(double spread, int i, int n) {
  return std::pow(spread, -i / std::max(n - 1.0, 1.0));
}

}  // namespace

Matrix Matrix::Identity(int rows, int columns) {
  return Matrix(rows, columns).Triangle(true, true);
}

Matrix Matrix::operator*(const Matrix& other) const {
  const Matrix columns = other.Transposed();
  const auto is_real = [](Element x) { return x.imag() == 0; };
  const bool real =
      std::ranges::all_of(elements_, is_real) && std::ranges::all_of(other.elements_, is_real);
  Matrix product(rows_, other.columns_);
  for (int i = 0; i < rows_; ++i) {
    for (int j = 0; j < other.columns_; ++j) {
      Element sum = 0;
      for (int k = 0; k < columns_; ++k)
        sum += real ? (*this)(i, k).real() * columns(j, k).real() : (*this)(i, k) * columns(j, k);
      product(i, j) = sum;
    }
  }
  return product;
}

Matrix Matrix::operator*(Element factor) const {
  Matrix scaled = *this;
  for (Element& element : scaled.elements_) element *= factor;
  return scaled;
}

Matrix Matrix::operator-(const Matrix& other) const {
  Matrix difference = *this;
  for (size_t e = 0; e < elements_.size(); ++e) difference.elements_[e] -= other.elements_.at(e);
  return difference;
}

Matrix Matrix::Transposed() const {
  Matrix transposed(columns_, rows_);
  for (int i = 0; i < rows_; ++i) {
    for (int j = 0; j < columns_; ++j) transposed(j, i) = (*this)(i, j);
  }
  return transposed;
}

Matrix Matrix::Adjoint() const {
  Matrix adjoint = Transposed();
  for (Element& element : adjoint.elements_) element = std::conj(element);
  return adjoint;
}

Matrix Matrix::Corner(int rows, int columns) const {
  Matrix corner(rows, columns);
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) corner(i, j) = (*this)(i, j);
  }
  return corner;
}

Matrix Matrix::Triangle(bool upper, bool unit_diagonal) const {
  Matrix triangle = *this;
  for (int i = 0; i < rows_; ++i) {
    for (int j = 0; j < columns_; ++j) {
      if (upper ? j < i : j > i) triangle(i, j) = 0;
      if (unit_diagonal && i == j) triangle(i, j) = 1;
    }
  }
  return triangle;
}

Matrix::Real Matrix::Norm() const {
  Real largest = 0;
  for (int j = 0; j < columns_; ++j) {
    Real sum = 0;
    for (int i = 0; i < rows_; ++i) sum += std::sqrt(std::norm((*this)(i, j)));
    if (std::isnan(sum)) return sum;
    largest = std::max(largest, sum);
  }
  return largest;
}

Tensor Stack(const Matrices& matrices, DType dtype) {
  std::vector<std::complex<double>> elements;
  for (const Matrix& matrix : matrices)
    elements.insert(elements.end(), matrix.elements().begin(), matrix.elements().end());
  return Tensor::FromValues({std::ssize(matrices), matrices[0].rows(), matrices[0].columns()},
                            elements)
      .value()
      .As(dtype)
      .value();
}

Matrices Unstack(const Tensor& tensor) {
  const std::span<const int64_t> shape = tensor.shape();
  const Tensor wide = tensor.As(kComplex128).value();
  Matrices matrices(
      Product(shape.first(shape.size() - 2)),
      Matrix(static_cast<int>(shape[shape.size() - 2]), static_cast<int>(shape.back())));
  auto element = wide.values<std::complex<double>>().begin();
  for (Matrix& matrix : matrices) {
    for (int i = 0; i < matrix.rows(); ++i) {
      for (int j = 0; j < matrix.columns(); ++j) matrix(i, j) = *element++;
    }
  }
  return matrices;
}

ReferenceLu::ReferenceLu(Matrix a) : lu(std::move(a)) {
  for (int k = 0; k < std::min(lu.rows(), lu.columns()); ++k) {
    int pivot = k;
    for (int i = k; i < lu.rows(); ++i)
      pivot = SumOfParts(lu(i, k)) > SumOfParts(lu(pivot, k)) ? i : pivot;
    pivots.push_back(pivot + 1);
    SwapRows(lu, k, pivot);
    for (int i = k + 1; i < lu.rows() && lu(k, k) != 0.0L; ++i) {
      lu(i, k) /= lu(k, k);
      for (int j = k + 1; j < lu.columns(); ++j) lu(i, j) -= lu(i, k) * lu(k, j);
    }
  }
}

Matrix::Element ReferenceLu::Determinant() const {
  Matrix::Element product = 1;
  for (int k = 0; k < lu.rows(); ++k) product *= pivots[k] == k + 1 ? lu(k, k) : -lu(k, k);
  return product;
}

Matrix ReferenceLu::Solve(Matrix b) const {
  const int n = lu.rows();
  for (int k = 0; k < n; ++k) SwapRows(b, k, pivots[k] - 1);
  for (int c = 0; c < b.columns(); ++c) {
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < i; ++j) b(i, c) -= lu(i, j) * b(j, c);
    }
    for (int i = n - 1; i >= 0; --i) {
      for (int j = i + 1; j < n; ++j) b(i, c) -= lu(i, j) * b(j, c);
      b(i, c) /= lu(i, i);
    }
  }
  return b;
}

Matrix MultiplyFactors(const Matrix& lu, std::span<const int> pivots) {
  const auto steps = static_cast<int>(pivots.size());
  Matrix product = (lu * Matrix::Identity(lu.columns(), steps)).Triangle(false, true) *
                   (Matrix::Identity(steps, lu.rows()) * lu).Triangle(true, false);
  for (int k = steps - 1; k >= 0; --k) SwapRows(product, k, pivots[k] - 1);
  return product;
}

Matrix CofactorsByMinors(const Matrix& a) {
  Matrix cofactors = a;
  for (int i = 0; i < a.rows(); ++i) {
    for (int j = 0; j < a.rows(); ++j) {
      // With row i replaced by the j-th unit vector, the determinant is the signed minor.
      Matrix replaced = a;
      for (int c = 0; c < a.rows(); ++c) replaced(i, c) = c == j ? 1 : 0;
      cofactors(i, j) = ReferenceLu(replaced).Determinant();
    }
  }
  return cofactors;
}

ReferenceQr::ReferenceQr(Matrix a) : q(Matrix::Identity(a.rows(), a.rows())), r(std::move(a)) {
  for (int k = 0; k < std::min(r.rows(), r.columns()); ++k) {
    Matrix v(r.rows(), 1);
    for (int i = k + 1; i < r.rows(); ++i) v(i, 0) = r(i, k);
    const Matrix::Element alpha = r(k, k);
    if (v.Norm() == 0 && alpha.imag() == 0) continue;
    const Matrix::Real norm = std::sqrt(std::norm(alpha) + (v.Adjoint() * v)(0, 0).real());
    const Matrix::Real beta = alpha.real() < 0 ? norm : -norm;
    v = v * (1.0L / (alpha - beta));
    v(k, 0) = 1;
    const Matrix::Element tau = (beta - alpha) / beta;
    r = r - v * (v.Adjoint() * r) * std::conj(tau);
    q = q - q * v * v.Adjoint() * tau;
  }
}

Matrix ReferenceExp(const Matrix& a) {
  const int squarings = std::max(0, std::ilogb(a.Norm() + 1));
  const Matrix small = a * std::ldexp(1.0L, -squarings);
  const Matrix identity = Matrix::Identity(a.rows(), a.rows());
  Matrix power = identity;
  for (int k = 30; k > 0; --k) power = identity - small * power * (-1.0L / k);
  for (int i = 0; i < squarings; ++i) power = power * power;
  return power;
}

Matrix Gaussian(int rows, int columns, Random& random) {
  std::normal_distribution<double> normal;
  Matrix a(rows, columns);
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j)
      a(i, j) = {normal(random), random.complex ? normal(random) : 0};
  }
  return a;
}

Matrix WithSingularValues(int rows, int columns, const std::vector<double>& values,
                          Random& random) {
  Matrix a(rows, columns);
  for (int i = 0; i < std::ssize(values); ++i) a(i, i) = values[i];
  for (int round = 0; round < 8; ++round) a = Reflected(a, random).Transposed();
  return a;
}

Matrix WithRepeatedValues(int rows, int columns, Random& random) {
  std::vector<double> values(std::min(rows, columns), 1);
  std::fill_n(values.begin(), values.size() / 2, 3);
  return WithSingularValues(rows, columns, values, random);
}

Matrix WithCondition(int n, double condition, Random& random) {
  std::vector<double> values(n);
  for (int i = 0; i < n; ++i) values[i] = static_cast<double>(Falling(condition, i, n));
  return WithSingularValues(n, n, values, random);
}

Matrix Graded(int n, double spread, bool by_rows, Random& random) {
  Matrix a = Gaussian(n, n, random);
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) a(i, j) *= Falling(spread, by_rows ? i : j, n);
  }
  return a;
}

}  // namespace cofactor::testing
