// LAPACK's tests: a residual, scaled by what rounding alone would give, must be below 30.
#include "support/device_test.h"
#include "support/orders.h"
#include "support/reference.h"

namespace cofactor::testing {
namespace {

constexpr double kMaxScaledResidual = 30;

class Residual : public DeviceTest {
 protected:
  static constexpr int kKinds = 7;

  // Calls check() for each type and order, with `a_` set to a batch of every kind of matrix.
  void ForEachBatch(const std::function<void()>& check) {
    for (const DType dtype : kComputedTypes) {
      random_.complex = kComplexTypes.Has(dtype);
      for (const int n : AllOrders(dtype)) {
        if ((fused() && n > 20) || (in_c() && n != 1 && n != 7)) continue;
        if (kIsEmulated && n > 4 && n != 7 && (dtype != kFloat32 || (n != 12 && n != 17))) continue;
        SCOPED_TRACE(absl::StrCat(NameOf(dtype), ", n = ", n));
        dtype_ = dtype;
        n_ = n;
        // Large matrices take long, so only one SIMD target gets every kind at each order.
        const int few = on_gpu() || GetParam() == AllTargets().front() ? kKinds : 3;
        // Whole vectors, warps and blocks, and then part of one.
        const int count = n <= 8 ? 291 : (n <= 49 ? 19 : few);
        a_ = Unstack(Stack(Assortment(kIsEmulated ? 9 : count), dtype));
        check();
        if (HasFailure()) return;
      }
    }
  }

  Matrices Assortment(int count) {
    const double hard = 0.01 / EpsilonOf(dtype_);
    const double far = RealTypeOf(dtype_) == kFloat32 ? 0x1p90 : 0x1p980;
    Matrices matrices;
    for (int i = 0; i < count; ++i) {
      switch ((i + n_) % kKinds) {
        case 0: matrices.push_back(WithCondition(n_, hard, random_)); break;
        case 1: matrices.push_back(Graded(n_, std::sqrt(hard), true, random_)); break;
        case 2: matrices.push_back(Graded(n_, std::sqrt(hard), false, random_)); break;
        case 3: matrices.push_back(WithCondition(n_, 100, random_) * far); break;
        case 4: matrices.push_back(WithCondition(n_, 100, random_) * (1 / far)); break;
        case 5: matrices.push_back(WithRepeatedValues(n_, n_, random_)); break;
        default: matrices.push_back(Gaussian(n_, n_, random_));
      }
    }
    return matrices;
  }

  // R, for which R·Rᴴ stays positive definite when it is rounded.
  Matrix Root(size_t kind) {
    const double hard = std::sqrt(0.001 / EpsilonOf(dtype_));
    if (kind == 0) return WithRepeatedValues(n_, n_, random_);
    Matrix root = WithCondition(n_, kind == 1 ? hard : 10, random_);
    for (int e = 0; kind == 2 && e < n_ * n_; ++e) {
      const int row = e / n_;
      root(row, e % n_) *= std::pow(hard, -1.0 * row / n_);
    }
    return root;
  }

  Tensor RightHandSides(int rows, int columns) {
    Matrices b;
    for (size_t i = 0; i < a_.size(); ++i) b.push_back(Gaussian(rows, columns, random_));
    return Stack(b, dtype_);
  }

  // Few, and more than the tiny tiers take.
  int Columns() const { return std::array{1, 2, 5, 37}[n_ % 4]; }

  void ExpectSmall(const Matrix& residual, Matrix::Real scale, size_t item) const {
    EXPECT_LT(residual.Norm() / (scale * EpsilonOf(dtype_)), kMaxScaledResidual)
        << "matrix " << item;
  }

  void ExpectSolves(const Matrices& a, const Tensor& solutions, const Tensor& rhs,
                    bool left = true) const {
    const Matrices x = Unstack(solutions);
    const Matrices b = Unstack(rhs);
    ASSERT_EQ(solutions.shape(), rhs.shape());
    for (size_t i = 0; i < a.size(); ++i)
      ExpectSmall((left ? a[i] * x[i] : x[i] * a[i]) - b[i], a[i].Norm() * x[i].Norm(), i);
  }

  void ExpectFactors(const Matrices& a) const {
    const Tensors results =
        Evaluate([](const Values& x) { return ApplyAll("LuFactor", x); }, {Stack(a, dtype_)});
    const Matrices lu = Unstack(results[0]);
    const int steps = std::min(a[0].rows(), a[0].columns());
    for (size_t i = 0; i < a.size(); ++i) {
      ExpectSmall(MultiplyFactors(lu[i], results[1].values<int>().subspan(i * steps, steps)) - a[i],
                  a[i].columns() * a[i].Norm(), i);
      const auto is_large = [&](Matrix::Element multiplier) {
        return std::abs(multiplier) > (random_.complex ? 1.4143 : 1.0001);
      };
      EXPECT_TRUE(std::ranges::none_of(lu[i].Triangle(false, true).elements(), is_large))
          << "matrix " << i;
    }
  }

  Random random_{1};
  DType dtype_ = kFloat64;
  int n_ = 0;
  Matrices a_;
};

TEST_P(Residual, Inverse) {
  ForEachBatch([&] {
    const Matrices y = Unstack(
        Evaluate([](const Values& x) { return Values{Inverse(x[0])}; }, {Stack(a_, dtype_)})[0]);
    for (size_t i = 0; i < a_.size(); ++i)
      ExpectSmall(y[i] * a_[i] - Matrix::Identity(n_, n_), n_ * a_[i].Norm() * y[i].Norm(), i);
  });
}

// The threads of a CPU share it, and a GPU solves for its columns in parts.
TEST_P(Residual, OneLargeInverse) {
  COFACTOR_SKIP_IN_C("it has one routine for all sizes");
  COFACTOR_SKIP_IF_FUSED("the matrices are too large");
  constexpr int kOrder = 1100;
  dtype_ = kFloat64;
  const Matrix a = Gaussian(kOrder, kOrder, random_);
  const Matrix probes = Gaussian(kOrder, 2, random_);
  const Matrix y = Unstack(
      Evaluate([](const Values& x) { return Values{Inverse(x[0])}; }, {Stack({a}, dtype_)})[0])[0];
  ExpectSmall(y * (a * probes) - probes, a.Norm() * y.Norm() * probes.Norm(), 0);
}

TEST_P(Residual, Solve) {
  ForEachBatch([&] {
    for (const int columns : {1, Columns()}) {
      const Tensor b = RightHandSides(n_, columns);
      ExpectSolves(a_,
                   Evaluate([](const Values& x) { return Values{Solve(x[0], x[1])}; },
                            {Stack(a_, dtype_), b})[0],
                   b);
    }
  });
}

TEST_P(Residual, LuFactor) {
  ForEachBatch([&] { ExpectFactors(a_); });
}

TEST_P(Residual, LuFactorOfTallAndWideMatrices) {
  for (const DType dtype : kComputedTypes) {
    dtype_ = dtype;
    random_.complex = kComplexTypes.Has(dtype);
    for (const auto& [m, n] : {std::pair(3, 2),
                               {1, 9},
                               {9, 4},
                               {33, 5},
                               {60, 3},
                               {20, 50},
                               {140, 131},
                               {300, 21},
                               {700, 90}}) {
      if (kIsEmulated && m * n > 200) break;
      SCOPED_TRACE(absl::StrCat(m, " by ", n));
      a_.assign(m < 100 ? 19 : 2, Matrix(m, n));
      ExpectFactors(Unstack(RightHandSides(m, n)));
      ExpectFactors(Unstack(RightHandSides(n, m)));
    }
  }
}

// On a GPU, fewer threads then share each matrix. The batch repeats a few, and the last are
// checked.
TEST_P(Residual, ManyMatricesOfMiddleOrders) {
  COFACTOR_SKIP_IN_C("it has one routine for all sizes");
  if (!on_gpu()) GTEST_SKIP() << "only a GPU's kernels depend on so large a batch";
  const auto all = [](const Values& x) {
    const auto repeated = [](Value v) { return Expand(v, v.builder().Vector({400, 1, 1, 1})); };
    const Value a = repeated(x[0]);
    Values results = {Solve(a, x[2]), Solve(a, x[3]),
                      CholeskySolve(Cholesky(repeated(x[1])), x[3])};
    for (Value& result : results) result = Squeeze(Slice(result, 0, 399, 400), {0});
    return results;
  };
  for (const DType dtype : kComputedTypes) {
    dtype_ = dtype;
    random_.complex = kComplexTypes.Has(dtype);
    for (const int n : {19, 33, 50, 70, 100, 128}) {
      SCOPED_TRACE(absl::StrCat(NameOf(dtype), ", n = ", n));
      n_ = n;
      a_ = Unstack(Stack(Assortment(kKinds), dtype));
      Matrices definite;
      for (int i = 0; i < kKinds; ++i) {
        const Matrix root = Root(i % 4);
        definite.push_back(Unstack(Stack({root * root.Adjoint()}, dtype))[0]);
      }
      const Tensor one = RightHandSides(n, 1);
      const Tensor many = RightHandSides(n, 37);
      const Tensors x = Evaluate(all, {Stack(a_, dtype), Stack(definite, dtype), one, many});
      ExpectSolves(a_, x[0], one);
      ExpectSolves(a_, x[1], many);
      ExpectSolves(definite, x[2], many);
    }
  }
}

TEST_P(Residual, LuSolve) {
  ForEachBatch([&] {
    const Tensor b = RightHandSides(n_, Columns());
    const auto both = [](const Values& x) {
      return Values{LuSolve(LuFactor(x[0]), x[1]), LuSolve(LuFactor(x[0]), x[1], true)};
    };
    const Tensors x = Evaluate(both, {Stack(a_, dtype_), b});
    ExpectSolves(a_, x[0], b);
    for (Matrix& a : a_) a = a.Adjoint();
    ExpectSolves(a_, x[1], b);
  });
}

TEST_P(Residual, TriangularSolve) {
  ForEachBatch([&] {
    // The triangles of an LU factorisation have solutions that stay in range.
    Matrices lu;
    for (const Matrix& a : a_) lu.push_back(ReferenceLu(a).lu);
    for (int flags = 0; flags < 8; ++flags) {
      const TriangularOptions form = {(flags & 1) != 0, (flags & 2) != 0, (flags & 4) != 0};
      Matrices stored = lu;
      for (Matrix& a : stored) a = form.upper == form.unit_diagonal ? a.Transposed() : a;
      const Tensor b = form.left ? RightHandSides(n_, Columns()) : RightHandSides(Columns(), n_);
      const Tensor given = Stack(stored, dtype_);
      Matrices read = Unstack(given);
      for (Matrix& a : read) a = a.Triangle(form.upper, form.unit_diagonal);
      SCOPED_TRACE(absl::StrCat("flags ", flags));
      ExpectSolves(
          read,
          Evaluate([&](const Values& x) { return Values{TriangularSolve(x[0], x[1], form)}; },
                   {given, b})[0],
          b, form.left);
    }
  });
}

// From this order on, a GPU skips the zeros of U⁻ᵀ. The residual is taken on a few vectors.
TEST_P(Residual, OneVeryLargeInverse) {
  COFACTOR_SKIP_IN_C("it has one routine for all sizes");
  if (!on_gpu()) GTEST_SKIP() << "only a GPU has a route for this size";
  const Matrix a = Gaussian(2051, 2051, random_);
  const Matrix v = Gaussian(2051, 2, random_);
  const Tensor x =
      Evaluate([](const Values& in) { return Values{Inverse(in[0])}; }, {Stack({a}, kFloat64)})[0];
  EXPECT_LE((Unstack(x)[0] * (a * v) - v).Norm(), 1e-8 * v.Norm());
}

// On the CPU it goes by blocks of eight rows, along the rows or the columns of the matrix.
TEST_P(Residual, OneRightHandSideWithAnyLastBlock) {
  COFACTOR_SKIP_IN_C("it has one routine for all sizes");
  COFACTOR_SKIP_IF_FUSED("the matrices are too large");
  for (n_ = 49; n_ < 81; ++n_) {
    dtype_ = kComputedTypes[n_ / 8 % 4];
    random_.complex = kComplexTypes.Has(dtype_);
    a_ = Unstack(Stack({WithCondition(n_, 100, random_)}, dtype_));
    const Tensor b = RightHandSides(n_, 1);
    const Tensors x = Evaluate(
        [](const Values& in) {
          return Values{Solve(in[0], in[1]), LuSolveWithInfo(LuFactor(in[0]), in[1]).result};
        },
        {Stack(a_, dtype_), b});
    for (const Tensor& solution : x) ExpectSolves(a_, solution, b);
  }
}

TEST_P(Residual, CholeskyAndItsSolves) {
  ForEachBatch([&] {
    const bool upper = n_ % 3 == 0;
    const double far = RealTypeOf(dtype_) == kFloat32 ? 0x1p45 : 0x1p470;
    Matrices triangles;
    for (size_t i = 0; i < a_.size(); ++i) {
      const Matrix root = Root((i + n_) % 4) * std::array{1.0, far, 1 / far}[i % 3];
      a_[i] = Unstack(Stack({root * root.Adjoint()}, dtype_))[0];
      triangles.push_back(a_[i].Triangle(upper, false));
    }
    const auto all = [&](const Values& x) {
      const Value factor = Cholesky(x[0], {.upper = upper});
      return Values{factor, CholeskySolve(factor, x[1], upper), CholeskyInverse(factor, upper)};
    };
    const Tensor b = RightHandSides(n_, Columns());
    const Tensors results = Evaluate(all, {Stack(triangles, dtype_), b});
    const Matrices factors = Unstack(results[0]);
    const Matrices inverses = Unstack(results[2]);
    ExpectSolves(a_, results[1], b);
    for (size_t i = 0; i < a_.size(); ++i) {
      const Matrix l = upper ? factors[i].Adjoint() : factors[i];
      EXPECT_EQ((l - l.Triangle(false, false)).Norm(), 0);
      ExpectSmall(l * l.Adjoint() - a_[i], n_ * a_[i].Norm(), i);
      ExpectSmall(inverses[i] * a_[i] - Matrix::Identity(n_, n_),
                  n_ * a_[i].Norm() * inverses[i].Norm(), i);
    }
  });
}

// A backward error of eps changes the logarithm of a determinant by up to n·condition·eps.
TEST_P(Residual, DeterminantsAndCofactors) {
  ForEachBatch([&] {
    // Scaled to determinants near 1, so that Det and Cofactor stay in range at every order.
    for (Matrix& a : a_) {
      a = WithCondition(n_, 50, random_) * std::sqrt(50.0);
      for (int j = 0; j < n_; ++j) std::swap(a(0, j), a(n_ / 2, j));
      a = random_() % 2 == 0 ? a : a * -1;
    }
    const Tensor given = Stack(a_, dtype_);
    const auto all = [](const Values& x) {
      return Values{Det(x[0]), Slogdet(x[0]).sign, Slogdet(x[0]).logabsdet, Cofactor(x[0])};
    };
    const Tensors results = Evaluate(all, {given});
    const Matrices cofactors = Unstack(results[3]);
    const auto as_column = [](const Tensor& scalars) {
      return Unstack(Must(scalars.Reshaped({scalars.size(), 1})))[0];
    };
    const std::array scalars = {as_column(results[0]), as_column(results[1]),
                                as_column(results[2])};
    EXPECT_EQ(results[2].dtype(), RealTypeOf(dtype_));
    for (int i = 0; const Matrix& a : Unstack(given)) {
      const ReferenceLu reference(a);
      const Matrix::Element det = reference.Determinant();
      const double tolerance = n_ * 50 * EpsilonOf(dtype_);
      EXPECT_LT(std::abs(scalars[0](i, 0) / det - 1.0L), tolerance);
      EXPECT_LE(std::abs(scalars[1](i, 0) - det / std::abs(det)), random_.complex ? tolerance : 0);
      EXPECT_LT(std::abs(scalars[2](i, 0) - std::log(std::abs(det))), tolerance);
      const Matrix expected = reference.Inverse().Transposed() * det;
      EXPECT_LT((cofactors[i++] - expected).Norm() / expected.Norm(), tolerance);
    }
  });
}

TEST_P(Residual, CofactorsOfSingularMatrices) {
  for (const int n : {1, 2, 3, 5, 8, 9, 20, 40}) {
    if (kIsEmulated && n > 9) break;
    // No column, one at either end or in the middle, or two are zero.
    Matrices a(5, Gaussian(n, n, random_) * (1.6 / std::sqrt(n)));
    for (int i = 0; i < n; ++i)
      a[1](i, 0) = a[2](i, n / 2) = a[3](i, n - 1) = a[4](i, 0) = a[4](i, n - 1) = 0;
    const Matrices cofactors = Unstack(
        Evaluate([](const Values& x) { return Values{Cofactor(x[0])}; }, {Stack(a, kFloat64)})[0]);
    const Matrix::Real scale = CofactorsByMinors(a[0]).Norm();
    for (size_t i = 0; i < a.size(); ++i)
      EXPECT_LT((cofactors[i] - CofactorsByMinors(a[i])).Norm(), 1e-11 * scale) << n << ' ' << i;
  }
}

// Only the column that is zero has cofactors, and they are those of any matrix with its other
// columns.
TEST_P(Residual, CofactorsOfALargeSingularMatrix) {
  COFACTOR_SKIP_IF_FUSED("the matrices are too large");
  constexpr int kOrder = 260;
  constexpr int kZeroColumn = 50;
  Matrix a = WithCondition(kOrder, 4, random_) * 2;
  const ReferenceLu regular(a);
  Matrix expected = regular.Inverse().Transposed() * regular.Determinant();
  for (int i = 0; i < kOrder; ++i) {
    a(i, kZeroColumn) = 0;
    for (int j = 0; j < kOrder; ++j) expected(i, j) *= j == kZeroColumn ? 1 : 0;
  }
  const Matrix found = Unstack(Evaluate([](const Values& x) { return Values{Cofactor(x[0])}; },
                                        {Stack({a}, kFloat64)})[0])[0];
  EXPECT_LT((found - expected).Norm(), 1e-11 * expected.Norm());
}

// The input and the solution are well inside the normal range, but the last pivots are subnormal.
TEST_P(Residual, SubnormalPivots) {
  dtype_ = kFloat32;
  for (const int n : kOrderOfEachTier) {
    const Tensor a = Stack({WithCondition(n, 1e6, random_) * 0x1p-110L}, kFloat32);
    const Tensor b = Stack({Gaussian(n, 2, random_) * 0x1p-108L}, kFloat32);
    const auto both = [](const Values& x) {
      return Values{Solve(x[0], x[1]), LuSolve(LuFactor(x[0]), x[1])};
    };
    for (const Tensor& x : Evaluate(both, {a, b})) ExpectSolves(Unstack(a), x, b);
  }
}

TEST_P(Residual, PivotIsTheFirstOfEquals) {
  for (const int n : kOrderOfEachTier) {
    // Every candidate has magnitude 1, or 0, until the last column; and all arithmetic is exact.
    Matrix a = Matrix::Identity(n, n);
    for (int i = 1; i < n; ++i) a(i, 0) = i % 2 == 0 ? 1 : -1;
    a(0, 0) = 0;
    a(0, n - 1) = 4;
    const Tensors results = Evaluate([](const Values& x) { return Values{LuFactor(x[0]).pivots}; },
                                     {Stack({a}, kFloat32)});
    EXPECT_THAT(results[0].values<int>(), ::testing::ElementsAreArray(ReferenceLu(a).pivots)) << n;
  }
}

TEST_P(Residual, ComplexPivotsAreRankedByTheSumOfTheirParts) {
  for (const int n : kOrderOfEachTier) {
    Matrix a = Matrix::Identity(n, n);
    a(0, 0) = 5;
    a(1, 0) = {3, 3};
    // One matrix and several take different routes through a GPU's libraries.
    for (const Matrices& batch : {Matrices{a * 0x1p100}, Matrices(3, a)}) {
      const Tensors results =
          Evaluate([](const Values& x) { return Values{LuFactor(x[0]).pivots}; },
                   {Stack(batch, kComplex64)});
      EXPECT_EQ(results[0].values<int>()[0], 2) << n;
    }
  }
}

TEST_P(Residual, HalfTypesAreComputedInFloatAndRoundedOnce) {
  COFACTOR_SKIP_IN_C("it has no such types");
  const auto all = [](const Values& x) {
    return Values{Inverse(x[0]),
                  Solve(x[0], x[1]),
                  LuFactor(x[0]).lu,
                  Det(x[0]),
                  Slogdet(x[0]).logabsdet,
                  Cofactor(x[0]),
                  Qr(x[0]).q,
                  Svd(x[0]).s,
                  Svd(x[0]).vh,
                  Eigh(x[0]).vectors,
                  Pinv(x[0]),
                  Lstsq(x[0], x[1]).x,
                  MatrixExp(x[0]),
                  TriangularSolve(x[0], x[1], {.unit_diagonal = true}),
                  LuSolve({x[0], LuFactor(x[0]).pivots}, x[1])};
  };
  for (const DType half : kHalfTypes.List()) {
    for (const int n : {3, 12, 40}) {
      // One matrix against a batch, so that Solve goes through its factors.
      const Tensor a = Stack({Matrix::Identity(n, n) - Gaussian(n, n, random_) * (0.5 / n)}, half);
      const Tensor b = Stack({Gaussian(n, 2, random_), Gaussian(n, 2, random_)}, half);
      const Tensors narrow = Evaluate(all, {a, b});
      const Tensors wide = Evaluate(all, {Must(a.As(kFloat32)), Must(b.As(kFloat32))});
      for (size_t i = 0; i < wide.size(); ++i) {
        EXPECT_EQ(narrow[i].dtype(), half);
        EXPECT_EQ(Elements(narrow[i]), Elements(Must(wide[i].As(half))))
            << NameOf(half) << ' ' << n << ' ' << i;
      }
    }
  }
}

TEST_P(Residual, EveryOperandBroadcasts) {
  dtype_ = kFloat64;
  const auto all = [](const Values& x) {
    return Values{Solve(x[0], x[1]), LuSolve(LuFactor(x[0]), x[1]), TriangularSolve(x[0], x[1])};
  };
  for (const int n : kOrderOfEachTier) {
    for (const auto& [a_batch, b_batch] :
         {std::pair<Shape, Shape>({2, 1}, {3}), {{2, 3}, {1}}, {{}, {2, 3}}, {{3}, {2, 1}}}) {
      SCOPED_TRACE(absl::StrCat(n, ": ", ToString(a_batch), " with ", ToString(b_batch)));
      const auto random_stack = [&](Shape batch, int columns) {
        Matrices stack;
        while (std::ssize(stack) < Product(batch))
          stack.push_back(Matrix::Identity(n, columns) * n - Gaussian(n, columns, random_));
        batch.insert(batch.end(), {n, columns});
        return Must(Stack(stack, kFloat64).Reshaped(batch));
      };
      const Tensors given = {random_stack(a_batch, n), random_stack(b_batch, 2)};
      const Tensors expanded = Evaluate(
          [](const Values& x) {
            const Value batch = x[0].builder().Vector({2, 3, 1, 1});
            return Values{Expand(x[0], batch), Expand(x[1], batch)};
          },
          given);
      const Tensors x = Evaluate(all, given);
      Matrices a = Unstack(expanded[0]);
      ExpectSolves(a, x[0], expanded[1]);
      ExpectSolves(a, x[1], expanded[1]);
      for (Matrix& matrix : a) matrix = matrix.Triangle(false, false);
      ExpectSolves(a, x[2], expanded[1]);
    }
  }
}

TEST_P(Residual, OneComplexMatrixWhoseSquaresLeaveTheRange) {
  COFACTOR_SKIP_IF_FUSED("the matrices are too large");
  dtype_ = kComplex64;
  random_.complex = true;
  for (const double scale : {0x1p100, 0x1p-100}) {
    for (const auto& [n, k] : {std::pair(140, 1), {140, 2}, {260, 2}}) {
      const Tensor a = Stack({Gaussian(n, n, random_) * scale}, dtype_);
      const Tensor b = Stack({Gaussian(n, k, random_) * scale}, dtype_);
      ExpectSolves(Unstack(a),
                   Evaluate([](const Values& x) { return Values{Solve(x[0], x[1])}; }, {a, b})[0],
                   b);
    }
  }
}

TEST_P(Residual, OneLargeMatrix) {
  COFACTOR_SKIP_IN_C("it has one routine for all sizes");
  COFACTOR_SKIP_IF_FUSED("the matrices are too large");
  dtype_ = kFloat32;
  const Tensor a = Stack({Gaussian(400, 400, random_)}, kFloat32);
  const Tensor b = Stack({Gaussian(400, 3, random_)}, kFloat32);
  const Tensors results =
      Evaluate([](const Values& x) { return Values{Solve(x[0], x[1]), Inverse(x[0])}; }, {a, b});
  ExpectSolves(Unstack(a), results[0], b);
  ExpectSolves(Unstack(a), results[1], Stack({Matrix::Identity(400, 400)}, kFloat32), false);
}

COFACTOR_TEST_ON_ALL_TARGETS(Residual);
COFACTOR_TEST_IN_C(Residual);

}  // namespace
}  // namespace cofactor::testing
