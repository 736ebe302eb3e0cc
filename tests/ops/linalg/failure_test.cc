// `info`, NaN and the failure message, in every tier.
#include "support/device_test.h"
#include "support/orders.h"
#include "support/reference.h"

namespace cofactor::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

class Failure : public DeviceTest {
 protected:
  static Tensor Ones(int n, DType dtype = kFloat64) {
    return Make({n, 1}, std::vector<double>(n, 1), dtype);
  }

  static Values WithInfo(std::string_view op, const Values& x) {
    if (op == "LuSolve")
      return ApplyAll(op, {x[0], Cast(Squeeze(Iota(x[0], -2), {-1}) + 1, kInt32), x[1]});
    return ApplyAll(op, op == "Solve" || op == "TriangularSolve" ? x : Values{x[0]});
  }

  static std::vector<double> Item(const Tensor& batch, int64_t item) {
    const std::vector<double> all = Elements(batch);
    const int64_t size = batch.size() / batch.shape()[0];
    return {all.begin() + item * size, all.begin() + (item + 1) * size};
  }

  Random random_{2};
};

TEST_P(Failure, MessageNamesTheMatrixAndThePivot) {
  for (const int n : kOrderOfEachTier) {
    for (const auto& [count, which] : {std::pair(1, 0), {2, 0}, {2, 1}, {4, 0}, {4, 2}, {10, 2}}) {
      Matrices a(count, Matrix::Identity(n, n));
      a[which](n - 1, n - 1) = 0;
      const std::string expected =
          absl::StrCat(" \"n\": matrix [", which, "] is singular: U(", n, ",", n,
                       ") is zero (1 of ", count, " matrices failed)");
      const Tensors inputs = {Stack(a, kFloat64), Ones(n)};
      EXPECT_EQ(ErrorOf(Try([](const Values& x) { return Values{Inverse(x[0])}; }, inputs)),
                "Inverse" + expected);
      EXPECT_EQ(ErrorOf(Try([](const Values& x) { return Values{Solve(x[0], x[1])}; }, inputs)),
                "Solve" + expected);
      EXPECT_EQ(ErrorOf(Try([](const Values& x) { return Values{LuFactor(x[0]).lu}; }, inputs)),
                "LuFactor" + expected);
    }
  }
}

TEST_P(Failure, MessageNamesTheFirstNodeAndMatrixAndCountsTheRest) {
  Matrices a(6000, Matrix::Identity(3, 3));
  for (const int singular : {5999, 4001, 4500}) a[singular](1, 1) = 0;
  const auto twice = [](const Values& x) {
    const Value first = [&] {
      const GraphBuilder::Scope scope(x[0].builder(), "s_inv");
      return Inverse(x[0]);
    }();
    return Values{Inverse(x[0] * 0), first};
  };
  EXPECT_EQ(
      ErrorOf(Try(twice, {Must(Stack(a, kFloat32).Reshaped({3, 2000, 3, 3}))})),
      "Inverse \"s_inv\": matrix [2,1] is singular: U(2,2) is zero (3 of 6000 matrices failed)");
}

TEST_P(Failure, OnlyTheFailedMatricesAreNanAndTheOthersKeepTheirBits) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const int n : kOrderOfEachTier) {
      Matrices good;
      for (int i = 0; i < 9; ++i)
        good.push_back(Matrix::Identity(n, n) * n - Gaussian(n, n, random_));
      Matrices bad = good;
      for (int i = 0; i < n; ++i) bad[1](i, 1) = bad[1](i, n - 1) = 0;
      bad[2](n - 1, 0) = NAN;
      bad[4](1, 1) = -INFINITY;
      for (const std::string_view op : {"Inverse", "Solve", "LuFactor", "LuSolve",
                                        "TriangularSolve", "Det", "Slogdet", "Cofactor"}) {
        SCOPED_TRACE(absl::StrCat(op, " ", NameOf(dtype), " ", n));
        const auto apply = [&](const Values& x) { return WithInfo(op, x); };
        const Tensors clean = Evaluate(apply, {Stack(good, dtype), Ones(n, dtype)});
        const Tensors spoilt = Evaluate(apply, {Stack(bad, dtype), Ones(n, dtype)});
        const bool has_info = spoilt.back().dtype() == kInt32;
        if (has_info) {
          EXPECT_THAT(Elements(spoilt.back()), ElementsAre(0, 2, -1, 0, -1, 0, 0, 0, 0));
        }
        for (size_t output = 0; output < spoilt.size() && spoilt[output].dtype() == dtype;
             ++output) {
          for (const int item : {0, 3, 5, 8})
            EXPECT_EQ(Item(spoilt[output], item), Item(clean[output], item));
          for (const int item : {2, 4}) EXPECT_THAT(Item(spoilt[output], item), Each(IsNan()));
          const auto is_nan = [](double x) { return std::isnan(x); };
          const std::vector<double> singular = Item(spoilt[output], 1);
          EXPECT_EQ(std::ranges::count_if(singular, is_nan),
                    has_info && op != "LuFactor" ? singular.size() : 0);
        }
      }
    }
  }
}

// Zeros in X must not hide it, whichever way the triangle is read.
TEST_P(Failure, InfinityAnywhereInATriangleIsFoundAndOutsideItIsNot) {
  COFACTOR_SKIP_IF_FUSED("the matrices are too large");
  const int n = 67;
  Matrices a;
  std::vector<double> in_upper;
  std::vector<double> in_lower;
  for (const int i : {0, 8, 40, n - 1}) {
    for (const int j : {0, 31, 40, n - 2}) {
      a.emplace_back(Matrix::Identity(n, n))(i, j) = INFINITY;
      in_upper.push_back(i <= j ? -1 : 0);
      in_lower.push_back(i >= j ? -1 : 0);
    }
  }
  for (const DType dtype : {kFloat32, kComplex128}) {
    for (const auto& [upper, left] :
         {std::pair(false, false), {false, true}, {true, false}, {true, true}}) {
      const auto solve = [&](const Values& x) {
        return Values{TriangularSolveWithInfo(x[0], x[1], {.upper = upper, .left = left}).info};
      };
      const Tensor zeros = Stack({left ? Matrix(n, 1) : Matrix(1, n)}, dtype);
      EXPECT_EQ(Elements(Evaluate(solve, {Stack(a, dtype), zeros})[0]),
                upper ? in_upper : in_lower);
    }
  }
}

TEST_P(Failure, LuFactorCompletesTheFactorsOfASingularMatrix) {
  for (const int n : kOrderOfEachTier) {
    Matrix a = Gaussian(n, n, random_);
    for (int i = 0; i < n; ++i) a(i, 1) = 0;
    const Tensors results =
        Evaluate([](const Values& x) { return ApplyAll("LuFactor", x); }, {Stack({a}, kFloat64)});
    EXPECT_LT((MultiplyFactors(Unstack(results[0])[0], results[1].values<int>()) - a).Norm(),
              1e-13 * a.Norm())
        << n;
  }
}

TEST_P(Failure, EqualRowsAreExactlySingularInOurOwnKernels) {
  for (const int n : {2, 7, 12, 23, 40, 70}) {
    Matrices a;
    for (int i = 0; i < 20; ++i) {
      Matrix& matrix = a.emplace_back(Gaussian(n, n, random_));
      for (int j = 0; j < n; ++j) matrix(n - 1, j) = matrix(0, j);
    }
    const auto infos = [](const Values& x) {
      return Values{InverseWithInfo(x[0]).info, SolveWithInfo(x[0], x[1]).info};
    };
    for (const Tensor& info : Evaluate(infos, {Stack(a, kFloat32), Ones(n, kFloat32)}))
      EXPECT_THAT(Elements(info), Each(n));
  }
}

TEST_P(Failure, SingularMatricesHaveDeterminants) {
  for (const int n : kOrderOfEachTier) {
    Matrix a = Matrix::Identity(n, n) * -1;
    a(1, 1) = 0;
    const auto all = [](const Values& x) {
      return Values{Det(x[0]), Slogdet(x[0]).sign, Slogdet(x[0]).logabsdet};
    };
    EXPECT_THAT(Evaluate(all, {Stack({a}, kFloat32)}),
                ElementsAre(Holds({1}, {0}), Holds({1}, {0}), Holds({1}, {-INFINITY})));
  }
}

TEST_P(Failure, TriangularSolveJudgesOnlyWhatItReads) {
  for (const int n : kOrderOfEachTier) {
    Matrix a = Matrix::Identity(n, n);
    a(0, n - 1) = NAN;
    a(1, 1) = 0;
    const auto infos = [](const Values& x) {
      return Values{TriangularSolveWithInfo(x[0], x[1]).info,
                    TriangularSolveWithInfo(x[0], x[1], {.upper = true}).info,
                    TriangularSolve(x[0], x[1], {.unit_diagonal = true})};
    };
    const Tensors inputs = {Stack({a}, kFloat64), Ones(n)};
    EXPECT_THAT(Evaluate(infos, inputs), ElementsAre(Holds({1}, {2}), Holds({1}, {-1}),
                                                     Holds({1, n, 1}, Elements(Ones(n)))));
    EXPECT_THAT(
        ErrorOf(Try([](const Values& x) { return Values{TriangularSolve(x[0], x[1])}; }, inputs)),
        HasSubstr("A(2,2) is zero"));
  }
}

TEST_P(Failure, ABroadcastMatrixIsJudgedOnce) {
  for (const int n : kOrderOfEachTier) {
    for (const int64_t copies : {5, 0}) {
      const Tensors inputs = {Stack({Matrix::Identity(n, n), Matrix(n, n)}, kFloat64),
                              Make({copies, 1, n, 1}, std::vector<double>(copies * n, 1))};
      for (const std::string_view op : {"Solve", "LuSolve", "TriangularSolve"}) {
        EXPECT_THAT(Evaluate([&](const Values& x) { return WithInfo(op, x); }, inputs)[1],
                    Holds({2}, {0, 1}))
            << op << n;
      }
      EXPECT_EQ(ErrorOf(Try([](const Values& x) { return Values{Solve(x[0], x[1])}; }, inputs)),
                "Solve \"n\": matrix [1] is singular: U(1,1) is zero (1 of 2 matrices failed)");
      EXPECT_THAT(
          ErrorOf(Try([](const Values& x) { return Values{TriangularSolve(x[0], x[1])}; }, inputs)),
          HasSubstr("(1 of 2 "));
    }
  }
}

TEST_P(Failure, APivotOutOfRangeIsAnErrorEvenWithoutCheck) {
  for (const int n : kOrderOfEachTier) {
    for (const double pivot : {0.0, n + 1.0, -2e9}) {
      std::vector<double> pivots(size_t{2} * n, 1);
      pivots.back() = pivot;
      const auto solve = [](const Values& x) {
        return Values{LuSolveWithInfo({x[0], x[1]}, x[2]).result};
      };
      for (const int factors : {1, 2}) {
        const Tensor lu = Stack(Matrices(factors, Matrix::Identity(n, n)), kFloat64);
        EXPECT_THAT(ErrorOf(Try(solve, {lu, Make({2, n}, pivots, kInt32), Ones(n)})),
                    HasSubstr(absl::StrCat("matrix [1] has a pivot outside 1 to ", n)));
      }
    }
  }
}

TEST_P(Failure, PivotsMayPointUpwards) {
  for (const int n : kOrderOfEachTier) {
    const Matrix lu = Matrix::Identity(n, n) - Gaussian(n, n, random_) * (0.5 / n);
    const Matrix b = Gaussian(n, 1, random_);
    const std::vector<int> pivots(n, 1);
    const Tensors x =
        Evaluate([](const Values& v) { return Values{LuSolve({v[0], v[1]}, v[2])}; },
                 {Stack({lu}, kFloat64), Tensor::Vector(pivots), Stack({b}, kFloat64)});
    EXPECT_LT((MultiplyFactors(lu, pivots) * Unstack(x[0])[0] - b).Norm(), 1e-13 * b.Norm()) << n;
  }
}

TEST_P(Failure, OnFailureNanLetsTheRunSucceed) {
  SessionOptions lenient = options();
  lenient.on_failure = OnFailure::kNan;
  EXPECT_THAT(Must(Try([](const Values& x) { return Values{Inverse(x[0])}; },
                       {Make({2, 1, 1}, {0, 4})}, lenient))[0],
              Holds({2, 1, 1}, {NAN, 0.25}));
}

TEST_P(Failure, ACheckedNodeFailsEvenIfItIsConstantOrUnused) {
  const auto constant = [](const Values& x) {
    return Values{x[0] + Inverse(x[0].builder().Constant(Make({1, 1}, {0})))};
  };
  const auto unused = [](const Values& x) {
    return Values{InverseWithInfo(x[0]).info, (Inverse(x[0]), x[0])};
  };
  for (const GraphFunction& function : {GraphFunction(constant), GraphFunction(unused)}) {
    EXPECT_EQ(ErrorOf(Try(function, {Make({1, 1}, {0})})),
              "Inverse \"n\": the matrix is singular: U(1,1) is zero");
  }
}

TEST_P(Failure, ASessionRunsAgainAfterAFailure) {
  const Session session = Must(Session::Create(
      GraphOf([](const Values& x) { return Values{Inverse(x[0])}; }, {Make({2, 1, 1}, {0, 0})}),
      options()));
  EXPECT_THAT(ErrorOf(RunInOrder(session, {Make({2, 1, 1}, {0, 0})})),
              HasSubstr("matrix [0] is singular: U(1,1) is zero (2 of 2"));
  EXPECT_THAT(Must(RunInOrder(session, {Make({2, 1, 1}, {2, 4})}))[0],
              Holds({2, 1, 1}, {0.5, 0.25}));
  EXPECT_THAT(ErrorOf(RunInOrder(session, {Make({2, 1, 1}, {1, 0})})),
              HasSubstr("matrix [1] is singular: U(1,1) is zero (1 of 2"));
}

TEST_P(Failure, CheckConditionWarnsOfEachOperatorsMatrix) {
  COFACTOR_SKIP_IF_FUSED("check_condition turns fusion off");
  std::vector<std::string> warnings;
  SessionOptions careful = options();
  careful.check_condition = true;
  careful.on_warning = [&](std::string_view message) { warnings.emplace_back(message); };
  Must(Try([](const Values& x) { return Values{Inverse(x[0])}; }, {Make({2, 0, 0}, {})}, careful));
  EXPECT_THAT(warnings, ElementsAre());
  for (const std::string_view op : {"Inverse", "Solve", "LuFactor", "LuSolve", "TriangularSolve"}) {
    warnings.clear();
    const Tensors inputs = {
        Make({4, 2, 2}, {1, 0, 0, 1e-6, 1, 0, 0, 1e-9, 0, 0, 0, 0, NAN, 0, 0, 1}, kFloat32),
        Ones(2, kFloat32)};
    Must(Try([&](const Values& x) { return WithInfo(op, x); }, inputs, careful));
    EXPECT_THAT(
        warnings,
        ElementsAre(absl::StrCat(
            op,
            " \"n\": matrix [1] is ill-conditioned: its reciprocal condition number is about "
            "1e-9, below the precision of float32 (1 of 4 matrices are)")));
  }
}

COFACTOR_TEST_ON_ALL_TARGETS(Failure);

}  // namespace
}  // namespace cofactor::testing
