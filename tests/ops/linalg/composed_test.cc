// The builder functions that are made of several operators, against values worked out by hand.
#include "support/device_test.h"

namespace cofactor::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Composed : public DeviceTest {
 protected:
  static Tensor Of(const std::function<Value(Value)>& function, const Tensor& x) {
    return Evaluate([&](const Values& inputs) { return Values{function(inputs[0])}; }, {x})[0];
  }
  static std::string Refusal(const std::function<Value(Value)>& function, const Tensor& x) {
    return ErrorOf(Try([&](const Values& inputs) { return Values{function(inputs[0])}; }, {x}));
  }

  const Tensor wide_ = Make({2, 3}, {1, 2, 3, 4, 5, 6});
};

TEST_P(Composed, VectorNorms) {
  const Tensor x = MakeComplex({2, 2}, {{0, 3}, -4, 0, 0});
  for (const auto& [order, norm] : {std::pair<double, double>(2, 5),
                                    {1, 7},
                                    {0, 2},
                                    {3, std::cbrt(91)},
                                    {-1, 12.0 / 7},
                                    {INFINITY, 4},
                                    {-INFINITY, 3}})
    EXPECT_THAT(Of([&](Value v) { return VectorNorm(v, order, {1}); }, x), Holds({2}, {norm, 0}))
        << order;
  EXPECT_THAT(
      Of([](Value v) { return VectorNorm(v, 2, {}, true); }, Make({2}, {3e30, 4e30}, kFloat32)),
      Holds({1}, {5e30}, 1e-6));
  EXPECT_THAT(Of([](Value v) { return VectorNorm(v, 8); }, Make({2}, {1e30, 1}, kFloat32)),
              Holds({}, {1e30}, 1e-6));
}

TEST_P(Composed, MatrixNormsAndConditionNumbers) {
  // Its singular values are 3·√5 and √5, and its inverse is [[5,0],[-4,3]]/15.
  const Tensor a = Make({2, 2}, {3, 0, 4, 5});
  const double root = std::sqrt(5);
  using enum Norm;
  for (const auto& [kind, norm, condition] :
       {std::tuple<Norm, double, double>(kFrobenius, std::sqrt(50), 50.0 / 15),
        {kNuclear, 4 * root, 80.0 / 15},
        {kTwo, 3 * root, 3},
        {kMinusTwo, root, 1.0 / 3},
        {kOne, 7, 63.0 / 15},
        {kMinusOne, 5, 1},
        {kInfinity, 9, 63.0 / 15},
        {kMinusInfinity, 3, 1}}) {
    EXPECT_THAT(Of([&](Value x) { return MatrixNorm(x, kind); }, a), Holds({}, {norm}));
    EXPECT_THAT(Of([&](Value x) { return ConditionNumber(x, kind); }, a), Holds({}, {condition}));
    EXPECT_THAT(Of([&](Value x) { return ConditionNumber(x, kind); }, Make({2, 1, 1}, {0, NAN})),
                Holds({2}, {INFINITY, NAN}));
  }
}

TEST_P(Composed, VarianceIsReal) {
  const Tensor found =
      Of([](Value x) { return Variance(x); }, MakeComplex({2}, {{1, 1}, {-1, -1}}, kComplex64));
  EXPECT_EQ(found.dtype(), kFloat32);
  EXPECT_THAT(found, Holds({}, {2}));
  EXPECT_THAT(Of([](Value x) { return Variance(x + 1e9, {0}, 1); }, wide_),
              Holds({3}, {4.5, 4.5, 4.5}));
  EXPECT_THAT(Of([](Value x) { return StandardDeviation(x, {-1}, 1, true); }, wide_),
              Holds({2, 1}, {1, 1}));
}

TEST_P(Composed, DiagonalsAndTraces) {
  EXPECT_THAT(Of([](Value a) { return Diagonal(a); }, wide_), Holds({2}, {1, 5}));
  EXPECT_THAT(Of([](Value a) { return Diagonal(a, 2); }, wide_), Holds({1}, {3}));
  EXPECT_THAT(Of([](Value a) { return Diagonal(a, -1); }, wide_), Holds({1}, {4}));
  EXPECT_THAT(Of([](Value a) { return Diagonal(a, 5); }, wide_), Holds({0}, {}));
  EXPECT_THAT(Of([](Value a) { return Trace(a, 1); }, wide_), Holds({}, {8}));
  EXPECT_THAT(Of([](Value d) { return DiagonalMatrix(d); }, Make({1, 2}, {INFINITY, 2})),
              Holds({1, 2, 2}, {INFINITY, 0, 0, 2}));
  EXPECT_THAT(Of([](Value d) { return DiagonalMatrix(d, -1); }, Make({2}, {1, 2})),
              Holds({3, 3}, {0, 0, 0, 1, 0, 0, 0, 2, 0}));
}

TEST_P(Composed, PackedTriangles) {
  const Tensor a = Make({1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  EXPECT_THAT(Of([](Value x) { return PackTriangle(x); }, a), Holds({1, 6}, {1, 4, 5, 7, 8, 9}));
  EXPECT_THAT(Of([](Value x) { return PackTriangle(x, true); }, a),
              Holds({1, 6}, {1, 2, 3, 5, 6, 9}));
  EXPECT_THAT(Of([](Value x) { return UnpackTriangle(x); }, wide_),
              Holds({2, 2, 2}, {1, 0, 2, 3, 4, 0, 5, 6}));
  EXPECT_THAT(Of([](Value x) { return UnpackTriangle(x, true); }, wide_),
              Holds({2, 2, 2}, {1, 2, 0, 3, 4, 5, 0, 6}));
  EXPECT_THAT(Refusal([](Value x) { return PackTriangle(x); }, wide_),
              HasSubstr("square matrices of a known order, but got float64[2,3]"));
  EXPECT_THAT(Refusal([](Value x) { return UnpackTriangle(x); }, Make({2}, {1, 2})),
              HasSubstr("float64[2]"));
}

TEST_P(Composed, LqPowersAndCrossProducts) {
  const Tensor row = MakeComplex({1, 2}, {3, {0, 4}});
  EXPECT_THAT(Of([](Value a) { return Lq(a).l; }, row), Holds({1, 1}, {-5, 0}));
  EXPECT_THAT(Of([](Value a) { return Lq(a).q; }, row), Holds({1, 2}, {-0.6, 0, 0, -0.8}));
  const Tensor fibonacci = Make({1, 2, 2}, {1, 1, 1, 0});
  EXPECT_THAT(Of([](Value a) { return MatrixPower(a, 10); }, fibonacci),
              Holds({1, 2, 2}, {89, 55, 55, 34}));
  EXPECT_THAT(Of([](Value a) { return MatrixPower(a, -3); }, fibonacci),
              Holds({1, 2, 2}, {-1, 2, 2, -3}));
  EXPECT_THAT(Of([](Value a) { return MatrixPower(a, 0); }, fibonacci),
              Holds({1, 2, 2}, {1, 0, 0, 1}));
  EXPECT_THAT(Refusal([](Value a) { return MatrixPower(a, 1); }, wide_), HasSubstr("square"));
  EXPECT_THAT(Of([](Value a) { return Cross(Slice(a, 0, 0, 1), a); }, wide_),
              Holds({2, 3}, {0, 0, 0, -3, 6, -3}));
  EXPECT_THAT(Refusal([](Value a) { return Cross(a, a); }, Make({4}, {1, 2, 3, 4})),
              HasSubstr("three elements"));
}

TEST_P(Composed, ASolveCanKeepItsFactors) {
  const auto all = [](const Values& x) {
    const FactoredSolution solved = SolveAndFactor(x[0], x[1]);
    return Values{solved.x, solved.factors.lu, solved.factors.pivots};
  };
  EXPECT_THAT(
      Evaluate(all, {Make({2, 2}, {1, 4, 2, 3}), Make({2, 1}, {9, 8})}),
      ElementsAre(Holds({2, 1}, {1, 2}), Holds({2, 2}, {2, 3, 0.5, 2.5}), Holds({2}, {2, 2})));
}

TEST_P(Composed, AllHaveGradients) {
  const auto all = [](const Values& x) {
    const Value a = x[0];
    return Values{VectorNorm(a),
                  VectorNorm(a, 3, {0}),
                  MatrixNorm(a, Norm::kNuclear),
                  ConditionNumber(a),
                  ConditionNumber(a, Norm::kOne),
                  Variance(a),
                  StandardDeviation(a, {1}),
                  Trace(a, 1),
                  DiagonalMatrix(a, 1),
                  UnpackTriangle(PackTriangle(a), true),
                  Lq(a).q,
                  MatrixPower(a, -2),
                  Cross(a, Conj(a * a)),
                  SolveAndFactor(a, a * a).x};
  };
  const Tensor z =
      MakeComplex({3, 3}, {{1, 2}, 4, {2, -1}, {-3, 1}, {0.5, 1}, 1, {2, 2}, {-1, 3}, {5, -2}});
  for (const Tensor& a : {z, Must(z.As(kFloat64))}) {
    const GradientReport report = Must(CheckGradient(
        GraphOf(all, {a}), {{"x0", a}}, {.order = 2, .max_elements = 18, .session = options()}));
    EXPECT_TRUE(report.passed() && report.inconclusive == 0) << report.ToString();
  }
}

COFACTOR_TEST_ON_DEVICES(Composed);

}  // namespace
}  // namespace cofactor::testing
