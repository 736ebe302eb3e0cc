// The standard operators and their gradients where a plain formula overflows or divides by zero.
#include "support/device_test.h"

namespace cofactor::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Extremes : public DeviceTest {
 protected:
  // y and the gradient of its sum.
  static Tensors WithGradient(const std::function<Value(Value)>& function, const Tensor& x) {
    const auto both = [&](const Values& in) {
      const Value y = function(in[0]);
      return Values{y, Grad(y, in[0])};
    };
    return Evaluate(both, {x});
  }

  // The same for a node from x to y in ONNX's text syntax, on a float32 vector.
  static Tensors WithGradient(const std::string& node, const std::vector<double>& values) {
    const auto graph = ParseOnnxText(
        "<ir_version: 10, opset_import: [\"\": 22]> g (float[n] x) => (float[n] y) {" + node + "}");
    const Shape shape = {std::ssize(values)};
    return Must(RunInOrder(
        Must(Session::Create(GradientGraph(graph), options())),
        {Make(shape, values, kFloat32), Make(shape, std::vector(values.size(), 1.0), kFloat32)}));
  }
};

TEST_P(Extremes, ActivationsDoNotOverflow) {
  for (const char* node :
       {"y = Softplus(x)", "y = Mish(x)", "y = Gelu(x)", "y = Gelu <approximate=\"tanh\"> (x)"}) {
    EXPECT_THAT(WithGradient(node, {-1e30, -200, 200, 1e30}),
                ElementsAre(Holds({4}, {0, 0, 200, 1e30}, 1e-6), Holds({4}, {0, 0, 1, 1}, 1e-6)))
        << node;
  }
  EXPECT_THAT(WithGradient("y = Elu(x)", {-200, 200}),
              ElementsAre(Holds({2}, {-1, 200}), Holds({2}, {0, 1})));
  EXPECT_THAT(WithGradient("y = Sigmoid(x)", {-200, 200}),
              ElementsAre(Holds({2}, {0, 1}), Holds({2}, {0, 0})));
}

TEST_P(Extremes, NormsAndLogSumExpDoNotOverflow) {
  EXPECT_THAT(WithGradient([](Value x) { return L2Norm(x, {1}); },
                           Make({3, 2}, {3e30, 4e30, 3e-30, -4e-30, 0, 0}, kFloat32)),
              ElementsAre(Holds({3}, {5e30, 5e-30, 0}, 1e-6),
                          Holds({3, 2}, {0.6, 0.8, 0.6, -0.8, 0, 0}, 1e-6)));
  EXPECT_THAT(
      WithGradient([](Value x) { return LogSumExp(x, {1}); },
                   Make({3, 2}, {1e30, 1e30, -INFINITY, -200, -INFINITY, -INFINITY}, kFloat32)),
      ElementsAre(Holds({3}, {1e30, -200, -INFINITY}, 1e-6),
                  Holds({3, 2}, {0.5, 0.5, 0, 1, 0, 0})));
}

TEST_P(Extremes, ProductsHaveGradientsAtZeros) {
  const Tensor x = Make({2, 3}, {2, 0, 5, 0, 3, 0});
  EXPECT_THAT(WithGradient([](Value v) { return Prod(v, {1}); }, x)[1],
              Holds({2, 3}, {0, 10, 0, 0, 0, 0}));
  const auto running = [](Value v) { return Apply("CumProd", {v, v.builder().Scalar(1, kInt64)}); };
  EXPECT_THAT(WithGradient(running, x)[1], Holds({2, 3}, {1, 12, 0, 4, 0, 0}));
  const auto scattered = [](Value v) {
    return ScatterElements(Expand(ScalarLike(v, 7), v.builder().Vector({2, 1})),
                           Cast(ZerosLike(v), kInt64), v, 1, "mul");
  };
  EXPECT_THAT(WithGradient(scattered, x)[1], Holds({2, 3}, {0, 70, 0, 0, 0, 0}));
  // The second derivative of a·b·c by a and c is b.
  const auto by_first = [](Value v) { return Slice(Grad(Prod(v, {1}), v), 1, 0, 1); };
  EXPECT_THAT(WithGradient(by_first, x)[1], Holds({2, 3}, {0, 5, 0, 0, 0, 3}));
}

TEST_P(Extremes, PowHasItsLimitsAtZero) {
  const auto power = [](Value v) { return Pow(Slice(v, 1, 0, 1), Slice(v, 1, 1, 2)); };
  EXPECT_THAT(WithGradient(power, Make({3, 2}, {0, 0, 0, 1, 0, 2.5})),
              ElementsAre(Holds({3, 1}, {1, 0, 0}), Holds({3, 2}, {0, 0, 1, 0, 0, 0})));
}

TEST_P(Extremes, IntegersNeverTrapAndKeepTheirOrder) {
  COFACTOR_SKIP_IF_FUSED("the values are integers");
  const auto arithmetic = [](const Values& x) { return Values{Mod(x[0], x[1]), Pow(x[0], x[1])}; };
  EXPECT_THAT(Evaluate(arithmetic, {Make({5}, {7, INT32_MIN, -7, -1, 2}, kInt32),
                                    Make({5}, {0, -1, 3, -3, 32}, kInt32)}),
              ElementsAre(Holds({5}, {0, 0, 2, -1, 2}), Holds({5}, {1, 0, -343, -1, 0})));
  const auto square = [](const Values& x) { return Values{MatMul(x[0], MatrixTranspose(x[0]))}; };
  EXPECT_THAT(Evaluate(square, {Make({2, 2}, {65536, -3, 1, 2}, kInt32)})[0],
              Holds({2, 2}, {9, 65530, 65530, 5}));
  const auto ends = [](const Values& x) {
    return Values{Max(x[0]), Min(x[0]), Max(Slice(x[0], 0, 0, 0))};
  };
  EXPECT_THAT(Evaluate(ends, {Make({3}, {5, 0x1.8p63, 3}, kUint64)}),
              ElementsAre(Holds({}, {0x1.8p63}), Holds({}, {3}), Holds({}, {0})));
}

TEST_P(Extremes, AMeanOfHalvesIsRoundedOnce) {
  COFACTOR_SKIP_IF_FUSED("the sums are too long");
  const auto mean = [](Value v) { return Mean(Expand(v, v.builder().Vector({1 << 17}))); };
  EXPECT_THAT(WithGradient(mean, Make({1}, {1000}, kFloat16)),
              ElementsAre(Holds({}, {1000}), Holds({1}, {1})));
}

TEST_P(Extremes, EveryIndexingOperatorRefusesAnIndexOutOfRange) {
  COFACTOR_SKIP_IF_FUSED("the operators have no item rule");
  const Tensor data = Make({2, 2}, {1, 2, 3, 4});
  const Tensor indices = Make({2, 2}, {0, -2, 1, 0x1p40}, kInt64);
  for (const std::string op : {"GatherElements", "GatherND", "ScatterElements"}) {
    const auto apply = [&](Values x) {
      if (op.starts_with("Scatter")) x.push_back(x[0]);
      return ApplyAll(op, x);
    };
    EXPECT_THAT(ErrorOf(Try(apply, {data, indices})),
                HasSubstr(op + " \"n\": indices[1,1] is out of range"));
  }
}

TEST_P(Extremes, OneSessionTakesAnyBatchWithItsGradient) {
  const auto graph = ParseOnnxText(R"(<ir_version: 10, opset_import: ["": 22]>
      g (float[batch,1,4,4] x) => (float[] y) <float[2,1,2,2] w = {1, -2, 3, 1, 0.5, 1, -1, 2}> {
        c = Conv(x, w)  p = AveragePool <kernel_shape=[2,2]> (c)  f = Flatten(p)
        t = Tanh(f)  y = Softmax(t)
      })");
  const Session session = Must(Session::Create(GradientGraph(graph), options()));
  const auto run = [&](int64_t batch) {
    const auto repeated = [&](Shape shape) {
      std::vector<double> values(Product(shape) * batch);
      for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(i % Product(shape));
      shape.insert(shape.begin(), batch);
      return Make(shape, values, kFloat32);
    };
    return Must(RunInOrder(session, {repeated({1, 4, 4}), repeated({8})}));
  };
  const Tensors single = run(1);
  for (const int64_t batch : {0, 5, 1, 0, 300}) {
    for (size_t i = 0; const Tensor& found : run(batch)) {
      const std::vector<double> item = Elements(single[i]);
      Shape shape = single[i++].shape();
      shape[0] = batch;
      std::vector<double> expected;
      for (int64_t b = 0; b < batch; ++b) expected.insert(expected.end(), item.begin(), item.end());
      EXPECT_THAT(found, Holds(shape, expected, 1e-6));
    }
  }
}

COFACTOR_TEST_ON_DEVICES(Extremes);

}  // namespace
}  // namespace cofactor::testing
