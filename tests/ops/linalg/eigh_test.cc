// Eigh: LAPACK's residual and orthogonality tests, the order and signs, failures and gradients.
#include "support/device_test.h"
#include "support/reference.h"

namespace cofactor::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsNan;

class EighCase : public DeviceTest {
 protected:
  static Values Decompose(const Values& x) { return ApplyAll("Eigh", x); }

  // Random, graded, rank-one, with repeated values, zero, the identity, very large and very small.
  Matrix Symmetric(int n, int kind, DType dtype) {
    const Matrix g = Gaussian(n, n, random_);
    const Matrix random = g - g.Transposed() * -1;
    const Matrix graded = Graded(n, 1 / std::sqrt(EpsilonOf(dtype)), true, random_);
    const Matrix v = Gaussian(n, 1, random_);
    const double far = dtype == kFloat32 ? 0x1p100 : 0x1p1000;
    return std::array{random,
                      graded * graded.Transposed(),
                      v * v.Transposed(),
                      Matrix::Identity(n, n) - v * v.Transposed(),
                      Matrix(n, n),
                      Matrix::Identity(n, n),
                      random * far,
                      random * (1 / far)}[kind % 8];
  }

  static void ExpectDecomposition(const Matrix& a, std::span<const double> w, const Matrix& v,
                                  DType dtype) {
    const int n = a.rows();
    Matrix scaled = v;
    for (int j = 0; j < n; ++j) {
      Matrix::Real largest = 0;
      for (int i = 0; i < n; ++i) largest = std::max(largest, std::abs(v(i, j)));
      int leading = 0;
      while (std::abs(v(leading, j)) < 0.99 * largest) ++leading;
      EXPECT_GT(v(leading, j), 0);
      for (int i = 0; i < n; ++i) scaled(i, j) *= w[j];
    }
    const double allowed = 30 * n * EpsilonOf(dtype);
    EXPECT_TRUE(std::ranges::is_sorted(w));
    EXPECT_LE((scaled * v.Transposed() - a).Norm(), allowed * a.Norm());
    EXPECT_LE((v.Transposed() * v - Matrix::Identity(n, n)).Norm(), allowed);
  }

  std::mt19937 random_{8};
};

TEST_P(EighCase, ResidualsOrderAndSigns) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const int n : {1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 32, 33, 48, 49, 70}) {
      Matrices a;
      Matrices triangles;
      const bool upper = n % 2 == 0;
      while (std::ssize(a) < (n <= 8 ? 67 : 19)) {
        a.push_back(Unstack(Stack({Symmetric(n, static_cast<int>(a.size()), dtype)}, dtype))[0]);
        triangles.push_back(a.back().Triangle(upper, false));
      }
      const auto both = [&](const Values& x) {
        return Values{Eigh(x[0], {.upper = upper}).values, Eigh(x[0], {.upper = upper}).vectors};
      };
      const Tensors found = Evaluate(both, {Stack(triangles, dtype)});
      const std::vector<double> alone = Elements(Evaluate(
          [&](const Values& x) { return Values{both(x)[0]}; }, {Stack(triangles, dtype)})[0]);
      const std::vector<double> w = Elements(found[0]);
      const Matrices v = Unstack(found[1]);
      for (size_t i = 0; i < a.size() && !HasFailure(); ++i) {
        SCOPED_TRACE(absl::StrCat(NameOf(dtype), ", n = ", n, ", matrix ", i));
        ExpectDecomposition(a[i], std::span(w).subspan(i * n, n), v[i], dtype);
        for (size_t e = i * n; e < (i + 1) * n; ++e)
          EXPECT_LE(std::abs(alone[e] - w[e]), 30 * n * EpsilonOf(dtype) * a[i].Norm());
      }
    }
  }
}

TEST_P(EighCase, SignsAreTheSameOnEveryDevice) {
  const double r = std::sqrt(0.5);
  EXPECT_THAT(Evaluate(Decompose, {Make({2, 2}, {2, 1, 1, 2})}),
              ElementsAre(Holds({2}, {1, 3}), Holds({2, 2}, {r, r, -r, r}), Holds({}, {0})));
}

TEST_P(EighCase, AMatrixThatIsNotFiniteIsAllNanAndItsNeighboursKeepTheirBits) {
  for (const int n : {2, 8, 12, 40}) {
    Matrices a = {Symmetric(n, 3, kFloat32), Symmetric(n, 0, kFloat32), Symmetric(n, 0, kFloat32),
                  Symmetric(n, 0, kFloat32)};
    const Tensors clean = Evaluate(Decompose, {Stack(a, kFloat32)});
    a[0](0, n - 1) = a[1](0, 0) = NAN;
    a[2](n - 1, 0) = INFINITY;
    a[3] = Matrix(n, n);
    const Tensors spoilt = Evaluate([](const Values& x) { return ApplyAll("Eigh", x, {}, true); },
                                    {Stack(a, kFloat32)});
    EXPECT_THAT(spoilt[2], Holds({4}, {0, -1, -1, 0}));
    for (const int output : {0, 1}) {
      const std::span<const float> found = spoilt[output].values<float>();
      const size_t size = found.size() / 4;
      EXPECT_EQ(std::memcmp(found.data(), clean[output].data(), size * sizeof(float)), 0) << n;
      EXPECT_THAT(found.subspan(size, 2 * size), Each(IsNan()));
    }
  }
}

TEST_P(EighCase, EmptyAndVeryLargeBatches) {
  EXPECT_THAT(Evaluate(Decompose, {Make({2, 0, 0}, {})}),
              ElementsAre(Holds({2, 0}, {}), Holds({2, 0, 0}, {}), Holds({2}, {0, 0})));
  EXPECT_THAT(
      Evaluate([](const Values& x) { return Values{Eigh(x[0]).values}; }, {Make({0, 3, 3}, {})})[0],
      Holds({0, 3}, {}));
  // Matrix i is i times the identity. The second batch takes more than one of cuSOLVER's calls.
  for (const auto& [count, n] : {std::pair(3'000'000, 2), {8195, 9}}) {
    const auto error = [&](const Values& x) {
      const Value copies = Expand(x[0], x[0].builder().Vector({count, n, n}));
      const Value scale = Cast(Iota(copies, 0), kFloat32);
      return Values{Max(Abs(Unsqueeze(Eigh(copies * scale).values, {1}) - scale) / (scale + 1))};
    };
    EXPECT_THAT(Evaluate(error, {Stack({Matrix::Identity(n, n)}, kFloat32)})[0],
                Holds({}, {0}, 1e-6));
  }
}

TEST_P(EighCase, TiesThatTheLossDoesNotUseLeaveTheGradientExact) {
  const auto gradient = [](const Values& x) {
    const Value top = Slice(Eigh(x[0]).vectors, 1, 2, 3);
    return Values{Grad(Slice(top, 0, 0, 1) * Slice(top, 0, 2, 3), x[0])};
  };
  EXPECT_THAT(Evaluate(gradient, {Make({3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 3})})[0],
              Holds({3, 3}, {0, 0, 0, 0, 0, 0, 0.5, 0, 0}));
}

TEST_P(EighCase, MaskingByInfoKeepsABatchTrainable) {
  const auto gradient = [](const Values& x) {
    const auto [pairs, info] = EighWithInfo(x[0]);
    return Values{Grad(Where(Unsqueeze(Equal(info, 0), {1}), pairs.values, 0), x[0])};
  };
  EXPECT_THAT(Evaluate(gradient, {Make({2, 2, 2}, {2, 1, 1, 2, NAN, 0, 0, 1})})[0],
              Holds({2, 2, 2}, {1, 0, 0, 1, 0, 0, 0, 0}));
}

COFACTOR_TEST_ON_ALL_TARGETS(EighCase);

}  // namespace
}  // namespace cofactor::testing
