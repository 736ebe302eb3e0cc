// What ONNX's node tests, which tests/tools runs, leave out.
#include "support/device_test.h"
#include "support/reference.h"

namespace cofactor::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Ordinary : public DeviceTest {};

TEST_P(Ordinary, IntegerDivisionNeverTraps) {
  COFACTOR_SKIP_IF_FUSED("the values are integers");
  const auto divide = [](const Values& x) { return Values{x[0] / x[1]}; };
  EXPECT_THAT(
      Evaluate(divide, {Make({3}, {7, INT32_MIN, -7}, kInt32), Make({3}, {0, -1, 2}, kInt32)})[0],
      Holds({3}, {0, INT32_MIN, -3}));
}

TEST_P(Ordinary, CastsToIntegersSaturate) {
  COFACTOR_SKIP_IF_FUSED("the values are integers");
  const auto cast = [](const Values& x) {
    return Values{Cast(x[0], kInt32), Cast(x[0], kUint8), Cast(x[0], kBool)};
  };
  EXPECT_THAT(Evaluate(cast, {Make({5}, {NAN, 1e20, -1e20, -1.9, 0}, kFloat32)}),
              ElementsAre(Holds({5}, {0, INT32_MAX, INT32_MIN, -1, 0}),
                          Holds({5}, {0, 255, 0, 0, 0}), Holds({5}, {1, 1, 1, 1, 0})));
}

TEST_P(Ordinary, NanSurvivesMaxAbsAndSign) {
  const auto all = [](const Values& x) { return Values{Max(x[0], {1}), Sign(x[0]), Abs(x[0])}; };
  EXPECT_THAT(Evaluate(all, {Make({2, 2}, {NAN, -2, 3, NAN})}),
              ElementsAre(Holds({2}, {NAN, NAN}), Holds({2, 2}, {NAN, -1, 1, NAN}),
                          Holds({2, 2}, {NAN, 2, 3, NAN})));
}

TEST_P(Ordinary, LongSumsOfFloatsStayAccurateAlongEitherAxis) {
  COFACTOR_SKIP_IF_FUSED("the sums are too long");
  constexpr int64_t kCount = 1'000'003;
  const auto sums = [](const Values& x) {
    const Value rows = Expand(x[0], x[0].builder().Vector({kCount, 1}));
    return Values{Sum(rows, {0}), Sum(MatrixTranspose(rows), {1}), Sum(rows)};
  };
  const auto each = Holds({3}, {0.1 * kCount, 0.2 * kCount, 0.3 * kCount}, 1e-7);
  EXPECT_THAT(Evaluate(sums, {Make({3}, {0.1, 0.2, 0.3}, kFloat32)}),
              ElementsAre(each, each, Holds({}, {0.6 * kCount}, 1e-7)));
}

TEST_P(Ordinary, ReductionsOfAnyLengthAgreeWithPlainLoops) {
  for (const int64_t length : {1, 7, 9, 33, 130, 300, 2500, 70'001}) {
    std::vector<double> x(15 * length);
    std::vector<double> sums(15);
    std::vector<double> column_sums(15);
    std::vector<double> maxima(5);
    for (size_t e = 0; e < x.size(); ++e) {
      x[e] = static_cast<double>(e * 7919 % 100'003);
      sums[e / length] += x[e];
      column_sums[e % 15] += x[e];
      maxima[e / length % 5] = std::max(maxima[e / length % 5], x[e]);
    }
    const auto reduce = [&](const Values& a) {
      return Values{Sum(a[0], {2}), Sum(Reshape(a[0], Shape{length, 15}), {0}), Max(a[0], {0, 2})};
    };
    EXPECT_THAT(Evaluate(reduce, {Make({3, 5, length}, x)}),
                ElementsAre(Holds({3, 5}, sums), Holds({15}, column_sums), Holds({5}, maxima)))
        << length;
  }
}

TEST_P(Ordinary, MatMulAgreesWithAPlainProductAtEverySize) {
  Random random(5);
  for (const auto& [m, k, n] :
       {std::tuple(1, 1, 1), {3, 4, 2}, {2, 0, 3}, {7, 6, 5}, {40, 33, 17}}) {
    const Matrices a = {Gaussian(m, k, random), Gaussian(m, k, random)};
    const Matrices b = {Gaussian(k, n, random), Gaussian(k, n, random), Gaussian(k, n, random)};
    const auto products = [](const Values& x) {
      return Values{MatMul(Unsqueeze(x[0], {1}), x[1]), MatMul(x[0], Slice(x[1], 0, 0, 1))};
    };
    const Tensors found = Evaluate(products, {Stack(a, kFloat64), Stack(b, kFloat64)});
    for (int i = 0; i < 6; ++i)
      EXPECT_LT((Unstack(found[0])[i] - a[i / 3] * b[i % 3]).Norm(), 1e-12);
    for (int i = 0; i < 2; ++i) EXPECT_LT((Unstack(found[1])[i] - a[i] * b[0]).Norm(), 1e-12);
  }
}

TEST_P(Ordinary, AnIndexOutOfRangeIsAnError) {
  COFACTOR_SKIP_IF_FUSED("the operators have no item rule");
  const Tensors inputs = {Make({3}, {1, 2, 3}), Make({3, 1}, {-3, 3, -4e12}, kInt64)};
  EXPECT_EQ(ErrorOf(Try([](const Values& x) { return Values{Gather(x[0], x[1])}; }, inputs)),
            "Gather \"n\": indices[1,0] is out of range for axis 0 of size 3 (2 of 3 indices are)");
  EXPECT_THAT(
      ErrorOf(Try([](const Values& x) { return Values{ScatterAdd(x[0], x[1], x[0])}; }, inputs)),
      HasSubstr("ScatterND \"n\": indices[1,0] is out of range"));
}

TEST_P(Ordinary, NegativePadsCrop) {
  const auto pads = [](const Values& x) {
    return Values{Pad(x[0], {-1, 2}, 9), Pad(x[0], {2, -4}, 9)};
  };
  EXPECT_THAT(Evaluate(pads, {Make({3}, {1, 2, 3})}),
              ElementsAre(Holds({4}, {2, 3, 9, 9}), Holds({1}, {9})));
}

// No GPU kernel takes int8.
TEST_P(Ordinary, ANodeWithoutAKernelOnTheDeviceRunsOnTheCpu) {
  const auto mixed = [](const Values& x) {
    return Values{Cast(Cast(x[0] + 1, kInt8) * 100, kFloat32) + 1};
  };
  EXPECT_THAT(Evaluate(mixed, {Make({2}, {0, 1})})[0], Holds({2}, {101, -55}));
}

COFACTOR_TEST_ON_DEVICES(Ordinary);

}  // namespace
}  // namespace cofactor::testing
