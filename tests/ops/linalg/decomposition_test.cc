// Qr, Eigh, Svd, Eig, Pinv and Lstsq: LAPACK's residual and orthogonality tests, the order of the
// values and the phases of the vectors, in every type and tier.
#include <ranges>

#include "support/device_test.h"
#include "support/orders.h"
#include "support/reference.h"

namespace cofactor::testing {
namespace {

using Sizes = std::vector<std::pair<int, int>>;

Sizes Squares(std::initializer_list<int> orders) {
  Sizes sizes;
  for (const int n : orders) sizes.emplace_back(n, n);
  return sizes;
}

// Registers, lanes, vectors, groups of each size, and a GPU's libraries.
Sizes SquareTallAndWide() {
  Sizes sizes = Squares({1, 2, 3, 4, 5, 6, 8, 9, 17, 33, 65});
  for (const auto& [m, n] : Sizes{{2, 1}, {3, 2}, {9, 8}, {60, 3}, {30, 21}, {100, 56}})
    sizes.insert(sizes.end(), {{m, n}, {n, m}});
  return sizes;
}

class Decompositions : public DeviceTest {
 protected:
  static constexpr int kKinds = 12;

  // Calls check() for each type and size, with `a_` set to a batch of every kind of matrix.
  void ForEachBatch(const Sizes& sizes, const std::function<void()>& check) {
    for (const DType dtype : kComputedTypes) {
      for (const auto& [m, n] : sizes) {
        // What is large takes long, and reaches no further code of a SIMD target.
        if (m * n > 2500 && !on_gpu() && GetParam() != AllTargets().front()) continue;
        // Each is compiled, so a long list is thinned out.
        if (in_c() && sizes.size() > 6 && m * n != 1 && m * n != 81 && m * n != 180) continue;
        if (kIsEmulated && m * n > 16 && (m * n != 81 || dtype != kFloat32)) continue;
        SCOPED_TRACE(absl::StrCat(NameOf(dtype), ", ", m, " by ", n));
        dtype_ = dtype;
        random_.complex = kComplexTypes.Has(dtype);
        m_ = m;
        n_ = n;
        a_.clear();
        // Whole vectors and warps, and then part of one. Large matrices come one kind at a time.
        while (std::ssize(a_) < (m * n > 64 ? kKinds : (kIsEmulated ? 13 : 67)))
          a_.push_back(OfKind(static_cast<int>(a_.size()) % kKinds));
        const Matrices all = a_ = Unstack(Stack(a_, dtype));
        if (m * n <= 4096) check();
        if (on_gpu() && m * n <= 400) {
          SCOPED_TRACE("in a batch that a GPU gives to warps");
          a_ = all;
          least_count_ = 2051;
          check();
          least_count_ = 0;
        }
        for (size_t kind = 0; m * n > 4096 && kind < all.size() && !HasFailure(); ++kind) {
          SCOPED_TRACE(absl::StrCat("kind ", kind));
          a_ = {all[kind]};
          check();
        }
        if (HasFailure()) return;
      }
    }
  }

  Matrix OfKind(int kind) {
    const double far = RealTypeOf(dtype_) == kFloat32 ? 0x1p100 : 0x1p1000;
    const int order = std::max(m_, n_);
    Matrix ones(m_, n_);
    for (int e = 0; e < m_ * n_; ++e) ones(e / n_, e % n_) = 1;
    switch (kind) {
      case 0: return Gaussian(m_, n_, random_);
      case 1: return Graded(order, 1 / EpsilonOf(dtype_), true, random_).Corner(m_, n_);
      case 2: return Graded(order, 1 / EpsilonOf(dtype_), false, random_).Corner(m_, n_);
      case 3:
        return Gaussian(m_, (steps() + 1) / 2, random_) * Gaussian((steps() + 1) / 2, n_, random_);
      case 4: return WithRepeatedValues(m_, n_, random_);
      case 5: return {m_, n_};
      case 6: return Matrix::Identity(m_, n_);
      case 7: return ones;
      case 8: return WithWeakElements([](int i, int j) { return (i == 0) != (j == 0); });
      case 9: return WithWeakElements([](int i, int) { return i > 0; });
      default: return Gaussian(m_, n_, random_) * (kind == 10 ? far : 1 / far);
    }
  }

  // Their squares are subnormal.
  Matrix WithWeakElements(bool (*is_weak)(int i, int j)) {
    const double weak = RealTypeOf(dtype_) == kFloat32 ? 0x1p-73 : 0x1p-535;
    Matrix a = Gaussian(m_, n_, random_);
    for (int e = 0; e < m_ * n_; ++e) a(e / n_, e % n_) *= is_weak(e / n_, e % n_) ? weak : 1;
    return a;
  }

  static Sizes PastTheSmallTier() { return on_gpu() ? Sizes{{175, 172}} : Sizes{{325, 322}}; }

  int steps() const { return std::min(m_, n_); }
  double allowed() const { return 30 * std::max(m_, n_) * EpsilonOf(dtype_); }

  // Each vector of values as a diagonal matrix.
  static Matrices Diagonals(const Tensor& values) {
    const auto n = static_cast<int>(values.shape().back());
    Matrices diagonals;
    for (const Matrix& column : Unstack(Must(values.Reshaped({values.shape()[0], n, 1})))) {
      Matrix& diagonal = diagonals.emplace_back(n, n);
      for (int i = 0; i < n; ++i) diagonal(i, i) = column(i, 0);
    }
    return diagonals;
  }

  static void ExpectAscending(const Matrix& diagonal) {
    for (int i = 1; i < diagonal.rows(); ++i) {
      const auto parts = [&](int k) {
        return std::pair(diagonal(k, k).real(), diagonal(k, k).imag());
      };
      EXPECT_LE(parts(i - 1), parts(i));
    }
  }

  // Some component that rounding allows to be the leading one is real and positive.
  void ExpectPhases(const Matrix& v, int first_column = 0) const {
    for (int j = first_column; j < v.columns(); ++j) {
      Matrix::Real largest = 0;
      for (int i = 0; i < v.rows(); ++i) largest = std::max(largest, std::abs(v(i, j)));
      const auto is_positive = [&](int i) {
        return v(i, j).imag() == 0 && v(i, j).real() > 0.98999 * largest;
      };
      int leading = 0;
      while (!is_positive(leading) && std::abs(v(leading, j)) < 0.99001 * largest) ++leading;
      EXPECT_TRUE(is_positive(leading)) << "column " << j;
    }
  }

  void ExpectOrthonormal(const Matrix& q) const {
    EXPECT_LE((q.Adjoint() * q - Matrix::Identity(q.columns(), q.columns())).Norm(), allowed());
  }

  void ExpectNear(const Matrix& found, const Matrix& expected, const Matrix& scale) const {
    EXPECT_LE((found - expected).Norm(), allowed() * scale.Norm());
  }

  void ForEachMatrix(const std::function<void(size_t, const Matrix&)>& check) const {
    for (size_t i = 0; i < a_.size() && !HasFailure(); ++i) {
      SCOPED_TRACE(absl::StrCat("matrix ", i));
      check(i, a_[i]);
    }
  }

  Tensors Apply(const GraphFunction& function) const {
    Matrices batch = a_;
    while (batch.size() < least_count_) batch.push_back(a_[batch.size() % a_.size()]);
    return Evaluate(function, {Stack(batch, dtype_)});
  }

  Random random_{8};
  DType dtype_ = kFloat64;
  int m_ = 0;
  int n_ = 0;
  Matrices a_;
  size_t least_count_ = 0;  // Apply repeats `a_` up to this
};

TEST_P(Decompositions, Qr) {
  ForEachBatch(SquareTallAndWide(), [&] {
    for (const bool complete : m_ > n_ ? std::vector{false, true} : std::vector{n_ % 2 == 0}) {
      const Tensors found = Apply(
          [&](const Values& x) { return ApplyAll("Qr", x, {{"complete", int64_t{complete}}}); });
      const Matrices q = Unstack(found[0]);
      const Matrices r = Unstack(found[1]);
      const Matrices alone =
          Unstack(Apply([&](const Values& x) { return Values{Qr(x[0], complete).r}; })[0]);
      ASSERT_EQ(q[0].columns(), complete ? m_ : steps());
      ForEachMatrix([&](size_t i, const Matrix& a) {
        ExpectOrthonormal(q[i]);
        ExpectNear(q[i] * r[i], a, a);
        ExpectNear(alone[i].Adjoint() * alone[i], a.Adjoint() * a, a.Adjoint() * a);
        EXPECT_EQ((r[i] - r[i].Triangle(true, false)).Norm(), 0);
      });
    }
  });
}

TEST_P(Decompositions, QrHasTheSignsOfLapack) {
  ForEachBatch(SquareTallAndWide(), [&] {
    // Well-conditioned, so that rounding decides nothing; and triangular, which is left as it is.
    const Matrix identity = Matrix::Identity(m_, n_);
    a_.resize(std::min<size_t>(a_.size(), 2), identity);
    for (Matrix& a : a_) a = identity * -1 - Gaussian(m_, n_, random_) * (0.2 / (m_ + n_));
    if (a_.size() > 1) a_[1] = a_[1].Triangle(true, true) * -2;
    const Matrices q = Unstack(Apply([](const Values& x) { return Values{Qr(x[0], true).q}; })[0]);
    ForEachMatrix([&](size_t i, const Matrix& a) { ExpectNear(q[i], ReferenceQr(a).q, identity); });
  });
}

TEST_P(Decompositions, Eigh) {
  COFACTOR_SKIP_IF_FUSED("the operators have no item rule");
  ForEachBatch(
      Squares({1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 17, 18, 19, 20, 24, 25, 32, 33, 48, 70}), [&] {
        const HermitianOptions form = {.upper = n_ % 2 == 0};
        Matrices hermitian;
        for (Matrix& a : a_) {
          hermitian.push_back(Unstack(Stack({a - a.Adjoint() * -1}, dtype_))[0]);
          a = hermitian.back().Triangle(form.upper, false);
          a(0, 0).imag(NAN);
        }
        const Tensors found = Apply([&](const Values& x) {
          return Values{Eigh(x[0], form).values, Eigh(x[0], form).vectors};
        });
        const Matrices alone =
            Diagonals(Apply([&](const Values& x) { return Values{Eigh(x[0], form).values}; })[0]);
        const Matrices w = Diagonals(found[0]);
        const Matrices v = Unstack(found[1]);
        EXPECT_EQ(found[0].dtype(), RealTypeOf(dtype_));
        ForEachMatrix([&](size_t i, const Matrix&) {
          ExpectAscending(w[i]);
          ExpectPhases(v[i]);
          ExpectOrthonormal(v[i]);
          ExpectNear(v[i] * w[i] * v[i].Adjoint(), hermitian[i], hermitian[i]);
          ExpectNear(alone[i], w[i], hermitian[i]);
        });
      });
}

TEST_P(Decompositions, Svd) {
  COFACTOR_SKIP_IF_FUSED("the operators have no item rule");
  ForEachBatch(SquareTallAndWide(), [&] {
    for (const bool full : m_ != n_ ? std::vector{false, true} : std::vector{n_ % 2 == 0}) {
      const Tensors found = Apply([&](const Values& x) {
        return ApplyAll("Svd", x, {{"full_matrices", int64_t{full}}}, true);
      });
      const Matrices u = Unstack(found[0]);
      const Matrices s = Diagonals(found[1]);
      const Matrices vh = Unstack(found[2]);
      const Matrices alone =
          Diagonals(Apply([&](const Values& x) { return Values{Svd(x[0], full).s}; })[0]);
      ASSERT_EQ(std::pair(u[0].columns(), vh[0].rows()),
                full ? std::pair(m_, n_) : std::pair(steps(), steps()));
      EXPECT_EQ(found[1].dtype(), RealTypeOf(dtype_));
      ForEachMatrix([&](size_t i, const Matrix& a) {
        ExpectAscending(s[i] * -1);
        EXPECT_GE(s[i](steps() - 1, steps() - 1).real(), 0);
        ExpectPhases(u[i]);
        ExpectPhases(vh[i].Transposed(), steps());
        ExpectOrthonormal(u[i]);
        ExpectOrthonormal(vh[i].Adjoint());
        ExpectNear(u[i].Corner(m_, steps()) * s[i] * vh[i].Corner(steps(), n_), a, a);
        ExpectNear(alone[i], s[i], a);
      });
    }
  });
}

// At this size the residuals are taken on a few vectors.
TEST_P(Decompositions, ThroughLapack) {
  COFACTOR_SKIP_IN_C("it has no LAPACK");
  if (!on_gpu() && GetParam() != AllTargets().front())
    GTEST_SKIP() << "LAPACK is the same for every SIMD target";
  const auto [longer, shorter] = PastTheSmallTier()[0];
  ForEachBatch({{longer, shorter}, {shorter, longer}}, [&] {
    const bool wide = m_ < n_;
    const Matrix a = a_[0];
    const Matrix probes = Gaussian(n_, 2, random_);
    const auto expect_product = [&](const Matrix& whole, const Matrices& factors) {
      Matrix image = probes;
      for (const Matrix& factor : factors | std::views::reverse) image = factor * image;
      EXPECT_LE((image - whole * probes).Norm(), allowed() * whole.Norm() * 2);
    };
    const auto expect_orthonormal = [&](const Matrix& q) {
      const Matrix fitting = probes.Corner(q.columns(), 2);
      ExpectNear(q.Adjoint() * (q * fitting), fitting, fitting);
    };

    const Tensors qr =
        Apply([](const Values& x) { return ApplyAll("Qr", x, {{"complete", int64_t{0}}}); });
    expect_orthonormal(Unstack(qr[0])[0]);
    expect_product(a, {Unstack(qr[0])[0], Unstack(qr[1])[0].Triangle(true, false)});

    const Tensors svd = Apply([&](const Values& x) {
      return ApplyAll("Svd", x, {{"full_matrices", int64_t{wide}}}, true);
    });
    expect_orthonormal(Unstack(svd[0])[0]);
    expect_orthonormal(Unstack(svd[2])[0]);
    ExpectAscending(Diagonals(svd[1])[0] * -1);
    expect_product(
        a, {Unstack(svd[0])[0], Diagonals(svd[1])[0], Unstack(svd[2])[0].Corner(steps(), n_)});
    if (wide) return;

    a_ = Unstack(Stack({a.Corner(n_, n_) - a.Corner(n_, n_).Adjoint() * -1}, dtype_));
    const Tensors eigh = Apply([](const Values& x) { return ApplyAll("Eigh", x, {}, true); });
    const Matrix v = Unstack(eigh[1])[0];
    expect_orthonormal(v);
    ExpectAscending(Diagonals(eigh[0])[0]);
    expect_product(a_[0], {v, Diagonals(eigh[0])[0], v.Adjoint()});
  });
}

// [[d, e], [e, d]] has the values d ± e, which round to d or to its neighbours.
TEST_P(Decompositions, ValuesThatDifferByRoundingConverge) {
  COFACTOR_SKIP_IF_FUSED("the operators have no item rule");
  ForEachBatch(Squares({2, 8, 31, 50}), [&] {
    a_.clear();
    for (const double d : {1.0, 1.25, 1.5, 1.9}) {
      for (const double units : {0.3, 0.4, 0.49, 0.7, 1.0, 1.5, 3.0, 5.0}) {
        Matrix& a = a_.emplace_back(Matrix::Identity(n_, n_) * d);
        a(0, 1) = a(1, 0) = units * EpsilonOf(dtype_);
      }
    }
    const Tensors found =
        Apply([](const Values& x) { return Values{Eigh(x[0]).values, Svd(x[0]).s}; });
    for (const Tensor& values : found) {
      const Matrices diagonals = Diagonals(values);
      ForEachMatrix([&](size_t i, const Matrix& a) { ExpectNear(diagonals[i], a, a); });
    }
  });
}

TEST_P(Decompositions, VhFollowsUAlsoWhenThatIsLeftOut) {
  COFACTOR_SKIP_IF_FUSED("the operators have no item rule");
  ForEachBatch({{3, 3}, {7, 4}, {4, 7}, {70, 66}}, [&] {
    for (Matrix& a : a_) a = Gaussian(m_, n_, random_);
    EXPECT_EQ(Elements(Apply([](const Values& x) { return Values{Svd(x[0]).vh}; })[0]),
              Elements(Apply([](const Values& x) { return ApplyAll("Svd", x); })[2]));
  });
}

TEST_P(Decompositions, Eig) {
  COFACTOR_SKIP_IN_C("it has no LAPACK");
  COFACTOR_SKIP_IF_FUSED("the operators have no item rule");
  ForEachBatch(Squares({1, 2, 3, 9, on_gpu() ? 129 : 40}), [&] {
    const Tensors found = Apply([](const Values& x) { return ApplyAll("Eig", x, {}, true); });
    const Matrices w = Diagonals(found[0]);
    const Matrices v = Unstack(found[1]);
    const Matrices alone =
        Diagonals(Apply([](const Values& x) { return Values{Eig(x[0]).values}; })[0]);
    EXPECT_EQ(found[0].dtype(), ComplexTypeOf(dtype_));
    // The values of other kinds are too sensitive to compare.
    if (a_.size() > 1) ExpectNear(alone[0], w[0], a_[0]);
    ForEachMatrix([&](size_t i, const Matrix& a) {
      ExpectAscending(w[i]);
      ExpectPhases(v[i]);
      ExpectNear(v[i] * w[i], a * v[i], a);
      const Matrix dots = v[i].Adjoint() * v[i];
      for (int j = 0; j < n_; ++j) EXPECT_LE(std::abs(dots(j, j) - 1.0L), allowed());
    });
  });
}

// Far above what rounding leaves of a zero, and it cuts the graded matrices.
constexpr double kCutoff = 1e-3;

Values PinvAndFit(const Values& x) {
  const Cutoff cutoff = {.rtol = ScalarLike(Real(x[0]), kCutoff)};
  const LeastSquares fit = Lstsq(x[0], x[1], cutoff);
  return {Pinv(x[0], cutoff), fit.x, fit.rank, fit.s};
}

// The first value on the diagonal of `s` past `rank`. Expects the cutoff to lie just before it.
Matrix::Real LargestDropped(const Matrix& s, int rank) {
  const Matrix::Real dropped = rank < s.rows() ? s(rank, rank).real() : 0;
  EXPECT_LE(dropped, kCutoff * s(0, 0).real());
  EXPECT_TRUE(rank == 0 || s(rank - 1, rank - 1).real() > kCutoff * s(0, 0).real());
  return dropped;
}

// Penrose's four conditions, and X = A⁺·B.
TEST_P(Decompositions, PinvAndLstsq) {
  ForEachBatch({{1, 1}, {3, 3}, {7, 4}, {4, 7}, {60, 3}, {40, 33}}, [&] {
    const Tensor b = Stack({Gaussian(m_, 2, random_)}, dtype_);
    const Tensors found = Evaluate(PinvAndFit, {Stack(a_, dtype_), b});
    const Matrices pinv = Unstack(found[0]);
    const Matrices x = Unstack(found[1]);
    const Matrices s = Diagonals(found[3]);
    ForEachMatrix([&](size_t i, const Matrix& a) {
      const Matrix& p = pinv[i];
      const Matrix::Real condition = std::max(a.Norm() * p.Norm(), 1.0L);
      const Matrix::Real dropped = LargestDropped(s[i], found[2].values<int>()[i]);
      EXPECT_LE((a * p * a - a).Norm(), allowed() * condition * a.Norm() + std::sqrt(m_) * dropped);
      ExpectNear(p * a * p, p, p * condition);
      for (const Matrix& projector : {a * p, p * a})
        EXPECT_LE((projector - projector.Adjoint()).Norm(), allowed() * condition);
      ExpectNear(x[i], p * Unstack(b)[0], p * Unstack(b)[0].Norm());
    });
  });
}

// Penrose's conditions again, on a few vectors.
TEST_P(Decompositions, PinvAndLstsqThroughLapack) {
  COFACTOR_SKIP_IN_C("it has no LAPACK");
  if (!on_gpu() && GetParam() != AllTargets().front())
    GTEST_SKIP() << "LAPACK is the same for every SIMD target";
  ForEachBatch(PastTheSmallTier(), [&] {
    const Tensor given_b = Stack({Gaussian(m_, 2, random_)}, dtype_);
    const Tensors found = Evaluate(PinvAndFit, {Stack(a_, dtype_), given_b});
    const Matrix& a = a_[0];
    const Matrix p = Unstack(found[0])[0];
    const Matrix b = Unstack(given_b)[0];
    const Matrix v = Gaussian(n_, 2, random_);
    const Matrix::Real condition = std::max(a.Norm() * p.Norm(), 1.0L);
    const Matrix::Real dropped = LargestDropped(Diagonals(found[3])[0], found[2].values<int>()[0]);
    EXPECT_LE((a * (p * (a * v)) - a * v).Norm(),
              (allowed() * a.Norm() + std::sqrt(m_) * dropped) * v.Norm());
    ExpectNear(p * (a * (p * b)), p * b, p * b * condition);
    ExpectNear(a * (p * b), p.Adjoint() * (a.Adjoint() * b), b * condition);
    ExpectNear(p * (a * v), a.Adjoint() * (p.Adjoint() * v), v * condition);
    ExpectNear(Unstack(found[1])[0], p * b, p * b.Norm());
  });
}

// Asked for X alone, it tries a QR first. Asked for the rank too, it does not.
TEST_P(Decompositions, LstsqGivesTheSameByEitherRoute) {
  for (const DType dtype : {kFloat64, kComplex64}) {
    random_.complex = kComplexTypes.Has(dtype);
    for (const auto& [m, n] : Sizes{{25, 17}, {16, 16}, {17, 20}}) {
      Matrices a = {WithSingularValues(m, n, std::vector(std::min(m, n), 2.0), random_)};
      a.insert(a.end(), {a[0] * 1e-25, a[0], a[0] * 0, a[0]});
      for (int i = 0; i < m; ++i) a[2](i, 3) = 0;
      a[4](1, 2) = NAN;
      const Tensor b = Stack({Gaussian(m, 2, random_)}, dtype);
      const auto both = [](const Values& x) {
        const LeastSquares by_svd = Lstsq(x[0], x[1]);
        return Values{Lstsq(x[0], x[1]).x, by_svd.x, by_svd.rank};
      };
      const Tensors mixed = Evaluate(both, {Stack(a, dtype), b});
      const Matrices found = Unstack(mixed[0]);
      const Matrices expected = Unstack(mixed[1]);
      for (int i = 0; i < 4; ++i)
        EXPECT_LE((found[i] - expected[i]).Norm(), 200 * EpsilonOf(dtype) * expected[i].Norm());
      EXPECT_TRUE(std::isnan(found[4](0, 0).real()));
      const Matrix alone = Unstack(Evaluate(both, {Stack({a[0]}, dtype), b})[0])[0];
      EXPECT_LE((alone - expected[0]).Norm(), 200 * EpsilonOf(dtype) * expected[0].Norm());
    }
  }
}

// With open sizes, it tries a QR from fewer columns on.
TEST_P(Decompositions, LstsqWithOpenSizes) {
  COFACTOR_SKIP_IN_C("it needs all sizes");
  GraphBuilder g;
  const Value a = g.Input("a", kFloat64, {"count", "m", "n"});
  g.Output("x", Lstsq(a, g.Input("b", kFloat64, {"m", 1})).x);
  const Session session = Must(Session::Create(g.Build(), options()));
  const Matrix full = WithSingularValues(9, 7, std::vector(7, 2.0), random_);
  const Matrix b = Gaussian(9, 1, random_);
  Matrix deficient = full;
  for (int i = 0; i < 9; ++i) deficient(i, 3) = 0;
  for (const Matrix& last : {full, deficient}) {
    Matrices many(5, full);
    many.back() = last;
    const Tensor column = Must(Stack({b}, kFloat64).Reshaped({9, 1}));
    const Matrices x = Unstack(Must(RunInOrder(session, {Stack(many, kFloat64), column}))[0]);
    // The columns are orthogonal, and of length 2 or 0.
    EXPECT_LE((x.front() - full.Adjoint() * b * 0.25).Norm(), 1e-14 * b.Norm());
    EXPECT_LE((x.back() - last.Adjoint() * b * 0.25).Norm(), 1e-14 * b.Norm());
  }
}

COFACTOR_TEST_ON_ALL_TARGETS(Decompositions);
COFACTOR_TEST_IN_C(Decompositions);

}  // namespace
}  // namespace cofactor::testing
