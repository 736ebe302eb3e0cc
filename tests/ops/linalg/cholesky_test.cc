// Cholesky's failures and edge cases, in every tier. Its residuals are in residual_test.cc.
#include "support/device_test.h"
#include "support/orders.h"
#include "support/reference.h"

namespace cofactor::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class CholeskyCase : public DeviceTest {
 protected:
  // The identity of order n with [[a,b],[c,d]] at its bottom right.
  static Matrix Corner(int n, std::array<double, 4> corner) {
    Matrix a = Matrix::Identity(n, n);
    for (int e = 0; e < 4; ++e) a(n - 2 + e / 2, n - 2 + e % 2) = corner[e];
    return a;
  }
};

TEST_P(CholeskyCase, ReadsOneTriangleAndSpoilsOnlyTheMatricesThatFail) {
  for (const int n : kOrderOfEachTier) {
    for (const bool upper : {false, true}) {
      Matrices a = {Corner(n, {4, 100, 2, 5}),      Corner(n, {1, 2, 2, 1}),
                    Corner(n, {4, NAN, 2, 5}),      Corner(n, {0, 0, 0, 1}),
                    Corner(n, {4, 0, INFINITY, 5}), Corner(n, {4, 2, 2, 1})};
      const Matrix factor = Corner(n, {2, 0, 1, 2});
      Matrices expected = {factor, factor * NAN, factor, factor * NAN, factor * NAN, factor * NAN};
      for (size_t i = 0; upper && i < a.size(); ++i) {
        a[i] = a[i].Transposed();
        expected[i] = expected[i].Transposed();
      }
      const auto apply = [&](const Values& x) {
        return ApplyAll("Cholesky", x, {{"upper", int64_t{upper}}});
      };
      const Tensors found = Evaluate(apply, {Stack(a, kFloat32)});
      const std::vector<double> wanted = Elements(Stack(expected, kFloat32));
      EXPECT_TRUE(std::ranges::equal(Elements(found[0]), wanted, [](double x, double y) {
        return x == y || (std::isnan(x) && std::isnan(y));
      })) << n;
      EXPECT_THAT(Elements(found[1]), ElementsAre(0, n, 0, n - 1, -1, n));
    }
  }
}

TEST_P(CholeskyCase, MessagesNameTheMinorOrTheDiagonalElement) {
  for (const int n : kOrderOfEachTier) {
    EXPECT_EQ(
        ErrorOf(Try([](const Values& x) { return Values{Cholesky(x[0])}; },
                    {Stack({Corner(n, {1, 2, 2, 1})}, kFloat64)})),
        absl::StrCat(
            "Cholesky \"n\": matrix [0] is not positive definite: its leading minor of order ", n,
            " is not positive (1 of 1 matrices failed)"));
  }
  const Tensor singular = Make({2, 2}, {3, 0, 2, 0});
  EXPECT_EQ(
      ErrorOf(Try([](const Values& x) { return Values{CholeskySolve(x[0], x[0])}; }, {singular})),
      "CholeskySolve \"n\": the matrix is singular: L(2,2) is zero");
  EXPECT_THAT(Evaluate([](const Values& x) { return ApplyAll("CholeskyInverse", x); }, {singular}),
              ElementsAre(Holds({2, 2}, {NAN, NAN, NAN, NAN}), Holds({}, {2})));
}

TEST_P(CholeskyCase, EmptyMatricesAndBatches) {
  COFACTOR_SKIP_IF_FUSED("the values are empty");
  const auto all = [](const Values& x) {
    return Values{Cholesky(x[0]), CholeskySolve(x[0], x[0]), CholeskyInverse(x[0])};
  };
  for (const Shape& shape : {Shape{2, 0, 0}, Shape{0, 3, 3}})
    EXPECT_THAT(Evaluate(all, {Make(shape, {})}), ::testing::Each(Holds(shape, {})));
}

TEST_P(CholeskyCase, GradientOfTheLogDeterminantIsInTheTriangleThatIsRead) {
  const auto gradient = [](HermitianOptions form) {
    const auto of_log_det = [&](const Values& x) {
      return Values{Grad(2 * Log(Einsum("ii->i", {Cholesky(x[0], form)})), x[0])};
    };
    return Evaluate(of_log_det, {Make({2, 2}, {4, 2, 2, 5})})[0];
  };
  EXPECT_THAT(gradient({}), Holds({2, 2}, {0.3125, 0, -0.25, 0.25}));
  EXPECT_THAT(gradient({.upper = true}), Holds({2, 2}, {0.3125, -0.25, 0, 0.25}));
  EXPECT_THAT(gradient({.symmetric_grad = true}), Holds({2, 2}, {0.3125, -0.125, -0.125, 0.25}));
}

TEST_P(CholeskyCase, CheckConditionJudgesTheMatrixAndNotItsFactor) {
  COFACTOR_SKIP_IF_FUSED("check_condition turns fusion off");
  std::vector<std::string> warnings;
  SessionOptions careful = options();
  careful.check_condition = true;
  careful.on_warning = [&](std::string_view message) { warnings.emplace_back(message); };
  const auto all = [](const Values& x) {
    const Value factor = Cholesky(x[0]);
    return Values{CholeskySolve(factor, factor), CholeskyInverse(factor)};
  };
  Must(Try(all, {Make({2, 2, 2}, {1, NAN, 0, 1e-6, 1, NAN, 0, 1e-10}, kFloat32)}, careful));
  EXPECT_EQ(warnings.size(), 3);
  EXPECT_THAT(
      warnings,
      ::testing::Each(HasSubstr(
          "matrix [1] is ill-conditioned: its reciprocal condition number is about 1e-10")));
}

COFACTOR_TEST_ON_ALL_TARGETS(CholeskyCase);

}  // namespace
}  // namespace cofactor::testing
