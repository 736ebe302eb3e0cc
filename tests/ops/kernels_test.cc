// The kernels that have several paths, against plain loops in double.
#include <random>

#include "support/device_test.h"

namespace cofactor::testing {
namespace {

using Numbers = std::vector<double>;

// Each is exact in float32.
Numbers RandomNumbers(int64_t count, float spread = 1) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal(0, spread);
  Numbers numbers(count);
  for (double& number : numbers) number = normal(random);
  return numbers;
}

class Kernels : public DeviceTest {};

TEST_P(Kernels, Float32ActivationsAreAccurateOverTheirWholeRange) {
  Numbers x = {NAN, INFINITY, 0, 0x1p-100, -0x1p-20, 0x1p100, -0x1p100, 88.5, 89, 1000, -1000};
  for (int i = -12 * 64; i < 12 * 64; ++i) x.push_back(i / 64.0);
  const std::map<std::string, double (*)(double)> functions = {
      {"Exp", [](double a) { return std::exp(a); }},
      {"Tanh", [](double a) { return std::tanh(a); }},
      {"Erf", [](double a) { return std::erf(a); }},
      {"Sigmoid", [](double a) { return 1 / (1 + std::exp(-a)); }},
      {"Softplus", [](double a) { return a > 40 ? a : std::log1p(std::exp(a)); }},
      {"Gelu", [](double a) { return a * std::erfc(-a / std::sqrt(2.0)) / 2; }}};
  for (const auto& [op, exact] : functions) {
    const auto apply = [&](const Values& in) { return ApplyAll(op, in); };
    const Numbers found = Elements(Evaluate(apply, {Make({std::ssize(x)}, x, kFloat32)})[0]);
    EXPECT_TRUE(std::isnan(found[0])) << op;
    for (size_t i = 1; i < x.size(); ++i) {
      // The tail of Gelu magnifies the rounding of its argument by x².
      const double tolerance = op == "Gelu" && x[i] < 0 ? 5e-7 * (1 + x[i] * x[i]) : 5e-7;
      const double expected = static_cast<float>(exact(x[i]));
      EXPECT_TRUE(found[i] == expected ||
                  std::abs(found[i] - expected) <= tolerance * std::abs(expected))
          << op << "(" << x[i] << ") is " << found[i] << ", not " << expected;
    }
  }
}

TEST_P(Kernels, Float32LogarithmsAreAccurateOverTheirWholeRange) {
  const auto log = [](const Numbers& x) {
    return Evaluate([](const Values& in) { return Values{Log(in[0])}; },
                    {Make({std::ssize(x)}, x, kFloat32)})[0];
  };
  EXPECT_THAT(log({NAN, -1, -INFINITY, -0.0, 0, 1, INFINITY}),
              Holds({7}, {NAN, NAN, NAN, -INFINITY, -INFINITY, 0, INFINITY}));
  Numbers x = {0x1p-149, 0x1p-130, 1 - 0x1p-24, 1 + 0x1p-23, 0x1.fffffep127};
  for (const double power : RandomNumbers(2000, 10)) x.push_back(static_cast<float>(exp(power)));
  const Numbers found = Elements(log(x));
  for (size_t i = 0; i < x.size(); ++i) EXPECT_NEAR(found[i] / std::log(x[i]), 1, 5e-7) << x[i];
}

TEST_P(Kernels, RowsOfAnyLengthAreNormalised) {
  constexpr int64_t kRows = 11;
  for (const int64_t n : {1, 3, 16, 33, 2500}) {
    const Numbers x = RandomNumbers(kRows * n, 4);
    const Numbers scale = RandomNumbers(n);
    std::array<Numbers, 3> expected;
    for (int64_t row = 0; row < kRows; ++row) {
      const auto elements = std::span(x).subspan(row * n, n);
      long double mean = 0;
      long double total = 0;
      long double variance = 0;
      for (const double e : elements) mean += e / n, total += std::exp(e);
      for (const double e : elements) variance += (e - mean) * (e - mean) / n;
      for (int64_t i = 0; i < n; ++i) {
        expected[0].push_back(std::exp(elements[i]) / total);
        expected[1].push_back(std::log(std::exp(elements[i]) / total));
        expected[2].push_back(((elements[i] - mean) / std::sqrt(variance + 0.5) + 1) * scale[i]);
      }
    }
    // The negations let a kernel work in place.
    const auto all = [](const Values& in) {
      return Values{Softmax(in[0]), -(-LogSoftmax(-(-in[0]))),
                    LayerNormalization(in[0], in[1], in[1], -1, 0.5)};
    };
    for (const DType dtype : {kFloat32, kFloat64}) {
      const Tensors found = Evaluate(all, {Make({kRows, n}, x, dtype), Make({n}, scale, dtype)});
      for (int i = 0; i < 3; ++i)
        EXPECT_THAT(found[i], Holds({kRows, n}, expected[i], 20 * EpsilonOf(dtype))) << i;
    }
  }
}

TEST_P(Kernels, LogSoftmaxKeepsTheDigitsOfAProbabilityNearOne) {
  COFACTOR_SKIP_IF_FUSED("the operators have no item rule");
  for (const int n : {3, 40}) {
    Numbers x(n, -30);
    x[1] = 0;
    const Tensor y = Evaluate([](const Values& in) { return Values{LogSoftmax(in[0])}; },
                              {Make({n}, x, kFloat32)})[0];
    EXPECT_NEAR(Elements(y)[1] / ((n - 1) * std::exp(-30)), -1, 1e-6);
  }
}

TEST_P(Kernels, SoftmaxTakesMasksAndKeepsNanInItsRow) {
  COFACTOR_SKIP_IF_FUSED("the operators have no item rule");
  const auto softmax = [](const Values& x) { return Values{Softmax(x[0])}; };
  EXPECT_THAT(
      Evaluate(softmax, {Make({3, 2}, {-INFINITY, 1e30, NAN, 1, -1e30, -1e30}, kFloat32)})[0],
      Holds({3, 2}, {0, 1, NAN, NAN, 0.5, 0.5}));
}

TEST_P(Kernels, ProductsAbsorbTransposesAtEverySize) {
  for (const auto& [m, k, n] : {std::tuple(2, 3, 2),
                                {7, 2, 9},
                                {5, 6, 1},
                                {1, 4, 5},
                                {37, 21, 1},
                                {1, 21, 77},
                                {8, 40, 36},
                                {6, 6, 6},
                                {30, 21, 17},
                                {199, 3, 37},
                                {7, 530, 5}}) {
    // Whole numbers, so that every order of a long sum gives the same.
    Numbers a = RandomNumbers(3 * m * k, 30);
    Numbers b = RandomNumbers(3 * k * n, 20);
    for (Numbers* numbers : {&a, &b}) {
      for (double& number : *numbers) number = std::round(number);
    }
    for (int flags = 0; flags < 8; ++flags) {
      const bool turn_a = flags % 2 == 1;
      const bool turn_b = flags / 2 % 2 == 1;
      const int b_count = flags < 4 ? 3 : 1;
      Numbers expected(3 * m * n);
      for (int e = 0; e < 3 * m * n * k; ++e) {
        const Shape at = Unravel(e, {3, m, n, k});
        expected[e / k] +=
            a[at[0] * m * k + (turn_a ? at[3] * m + at[1] : at[1] * k + at[3])] *
            b[at[0] % b_count * k * n + (turn_b ? at[2] * k + at[3] : at[3] * n + at[2])];
      }
      const auto product = [&](const Values& x) {
        return Values{
            MatMul(turn_a ? MatrixTranspose(x[0]) : x[0], turn_b ? MatrixTranspose(x[1]) : x[1])};
      };
      for (const DType dtype : {kFloat32, kFloat64, kComplex128}) {
        const Tensors inputs = {Make(turn_a ? Shape{3, k, m} : Shape{3, m, k}, a, dtype),
                                Make(turn_b ? Shape{b_count, n, k} : Shape{b_count, k, n},
                                     {b.begin(), b.begin() + b_count * k * n}, dtype)};
        const Session session = Must(Session::Create(GraphOf(product, inputs), options()));
        for (const Node& node : session.graph().nodes) EXPECT_NE(node.op->name, "Transpose");
        EXPECT_THAT(Must(Must(RunInOrder(session, inputs))[0].As(kFloat64)),
                    Holds({3, m, n}, expected, 0));
      }
    }
  }
}

TEST_P(Kernels, AScatterAppliesRepeatedIndicesInOrder) {
  COFACTOR_SKIP_IF_FUSED("the operators have no item rule");
  constexpr int64_t kCount = 100'003;
  constexpr int64_t kPlaces = 1001;
  const Numbers updates = RandomNumbers(kCount);
  Numbers indices(kCount);
  Numbers sums(kPlaces);
  Numbers last(kPlaces);
  for (int64_t i = 0; i < kCount; ++i) {
    const int64_t place = i * i % kPlaces;
    indices[i] = i % 2 == 0 ? place : place - kPlaces;
    sums[place] += static_cast<float>(updates[i]);
    last[place] = updates[i];
  }
  for (double& sum : sums) sum = static_cast<float>(sum);  // a long sum is rounded once
  const auto scatters = [](const Values& x) {
    return Values{ScatterElements(x[0], x[1], x[2], 0, "add"),
                  ScatterElements(x[0], x[1], x[2], 0)};
  };
  EXPECT_THAT(
      Evaluate(scatters, {Make({kPlaces}, Numbers(kPlaces), kFloat32),
                          Make({kCount}, indices, kInt32), Make({kCount}, updates, kFloat32)}),
      ::testing::ElementsAre(Holds({kPlaces}, sums, 0), Holds({kPlaces}, last, 0)));
}

COFACTOR_TEST_ON_ALL_TARGETS(Kernels);

}  // namespace
}  // namespace cofactor::testing
