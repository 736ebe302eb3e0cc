// Kernels in which a block of GPU threads takes a few rows of the batch through many nodes.
#include "support/random_graph.h"
#include "support/unfused.h"

namespace cofactor::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Blocks : public DeviceTest {
 protected:
  // Eight ordinary ones, one with a zero row and column, one with NaN and one with infinity.
  Tensor GoodAndBadMatrices(int n, DType dtype) {
    Matrices a;
    while (a.size() < 11) {
      const Matrix g = Gaussian(n, n, random_);
      a.push_back(g * g.Adjoint() * (1.0 / n) - Matrix::Identity(n, n) * -1);
    }
    for (int i = 0; i < n; ++i) a[8](2, i) = a[8](i, 2) = 0;
    a[9](n - 1, 1) = NAN;
    a[10](1, 1) = INFINITY;
    return Stack(a, dtype);
  }

  Tensor Columns(int count, int n, int k, DType dtype) {
    Matrices b;
    while (std::ssize(b) < count) b.push_back(Gaussian(n, k, random_));
    return Stack(b, dtype);
  }

  Random random_{5};
};

// Of [batch, n, n] and [batch, n, k]. The rows of the first are reversed, so that it needs pivots.
Values PivotingTasks(const Values& x) {
  const Value a = Slice(x[0], 1, -1, INT64_MIN, -1);
  const auto [factors, info] = LuFactorWithInfo(a);
  const SignedLog logarithm = Slogdet(a);
  Values y = {factors.lu, factors.pivots, info, Det(a), logarithm.sign, logarithm.logabsdet};
  for (const WithInfo<Value>& found :
       {InverseWithInfo(a), SolveWithInfo(a, x[1]), LuSolveWithInfo(factors, x[1]),
        LuSolveWithInfo(factors, x[1], true)})
    y.insert(y.end(), {found.result, found.info});
  return y;
}

Values TriangularTasks(const Values& x) {
  Values y;
  for (const bool upper : {false, true}) {
    for (const WithInfo<Value>& found :
         {CholeskyWithInfo(x[0], {.upper = upper}),
          TriangularSolveWithInfo(x[0], x[1], {.upper = upper, .unit_diagonal = upper}),
          TriangularSolveWithInfo(x[0], MatrixTranspose(x[1]), {.upper = upper, .left = false})})
      y.insert(y.end(), {found.result, found.info});
  }
  return y;
}

TEST_P(Blocks, EveryTaskAgreesOnGoodAndBadMatrices) {
  for (const auto& [n, dtype] :
       {std::pair(12, kFloat32), {16, kFloat64}, {23, kFloat64}, {32, kFloat32}}) {
    SCOPED_TRACE(absl::StrCat("n = ", n));
    const Tensors inputs = {GoodAndBadMatrices(n, dtype), Columns(n == 16 ? 1 : 11, n, 2, dtype)};
    for (const auto tasks : {PivotingTasks, TriangularTasks}) {
      EXPECT_THAT(ExpectSameAsUnfused(tasks, inputs, options(), 2000 * EpsilonOf(dtype)),
                  Contains(HasSubstr("in blocks")));
    }
  }
}

// Sizes that fill the tiles and sizes that do not, with either operand transposed.
TEST_P(Blocks, LargeProductsAndTheSolveBetweenThemAgree) {
  const auto update = [](const Values& x) {
    const Value p = MatMul(MatMul(x[0], x[1]), MatrixTranspose(x[0])) + x[1];
    const Value hp = MatMul(MatrixTranspose(x[2]), p);
    const Value gain = Solve(MatMul(hp, x[2]), hp);
    return Values{p - MatMul(MatrixTranspose(gain), hp),
                  MatMul(MatrixTranspose(hp), MatrixTranspose(x[2]))};
  };
  for (const auto& [n, m, dtype] :
       {std::tuple(21, 9, kFloat32), {30, 12, kFloat32}, {48, 12, kFloat32}, {37, 17, kFloat64}}) {
    SCOPED_TRACE(absl::StrCat("n = ", n));
    const Tensor f = Columns(7, n, n, dtype);
    const Tensor definite = Must(
        RunInOrder(Must(Session::Create(GraphOf(
                       [](const Values& x) {
                         return Values{MatMul(x[0], MatrixTranspose(x[0])) * 0.01 + EyeLike(x[0])};
                       },
                       {f}))),
                   {f}))[0];
    EXPECT_THAT(ExpectSameAsUnfused(update, {definite, definite, Columns(7, n, m, dtype)},
                                    options(), 10'000 * EpsilonOf(dtype)),
                ElementsAre(HasSubstr("in blocks")));
  }
}

TEST_P(Blocks, RandomGraphsAndTheirGradientsAgree) {
  for (unsigned seed = 0; seed < 6 && !HasFailure(); ++seed) {
    // 12 is also the order.
    const int batch = std::array{21, 1, 12}[seed % 3];
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    std::mt19937 choices(seed);
    const Steps steps = {{1 + seed % 3, 0}, {7 + seed, choices()}, {choices(), choices()}};
    EXPECT_THAT(ExpectSameAsUnfused(WithGradient(RandomGraph(steps)),
                                    RandomGraphInputs(batch, kFloat64, random_, seed < 3 ? 12 : 20),
                                    options(), 1e-9),
                Contains(HasSubstr("in blocks")));
  }
}

TEST_P(Blocks, ColumnsOfAnyLengthAreReadInPlace) {
  const auto graph = [](const Values& x) {
    const Value solved = TriangularSolve(x[0] + EyeLike(x[0]) * 3, x[1]);
    const Value regrouped = Reshape(solved, Shape{-1, 4, 16, 3});
    return Values{Sum(solved, {-2}), MatMul(MatrixTranspose(solved), x[0]),
                  MatrixTranspose(regrouped), Max(regrouped, {1})};
  };
  EXPECT_THAT(ExpectSameAsUnfused(
                  graph, {RandomBatch(9, 24, kFloat32, random_), Columns(9, 24, 8, kFloat32)},
                  options(), 1e-5),
              Contains(HasSubstr("in blocks")).Times(1));
}

TEST_P(Blocks, LargeProductsNeedNoFactorisation) {
  const auto graph = [](const Values& x) {
    const Value inner = MatMul(x[0], x[1]) + x[1];
    return Values{MatMul(MatMul(inner, Adjoint(x[1])), x[0]) * 0.5, Sum(inner, {-1})};
  };
  for (const auto& [n, k, dtype] : {std::tuple(16, 16, kFloat32),
                                    {23, 9, kFloat64},
                                    {12, 10, kComplex64},
                                    {7, 7, kComplex128}}) {
    SCOPED_TRACE(absl::StrCat("n = ", n));
    random_.complex = kComplexTypes.Has(dtype);
    EXPECT_THAT(ExpectSameAsUnfused(graph, {Columns(11, n, n, dtype), Columns(11, n, k, dtype)},
                                    options(), 2000 * EpsilonOf(dtype)),
                Contains(HasSubstr("in blocks")));
  }
}

TEST_P(Blocks, AFailureNamesItsOwnNodeAndMatrix) {
  const auto graph = [](const Values& x) { return Values{-Cholesky(x[0] * 2)}; };
  const Tensor a = GoodAndBadMatrices(20, kFloat32);
  EXPECT_THAT(ErrorOf(Try(graph, {a})),
              HasSubstr("Cholesky \"n\": matrix [8] is not positive definite"));
  SessionOptions lenient = options();
  lenient.on_failure = OnFailure::kNan;
  EXPECT_THAT(ExpectSameAsUnfused(graph, {a}, lenient, 1e-5), ElementsAre(HasSubstr("in blocks")));
}

COFACTOR_TEST_ON(Blocks, ::testing::Values("fused_cuda"));

}  // namespace
}  // namespace cofactor::testing
