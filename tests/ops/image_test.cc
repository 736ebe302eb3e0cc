// The kernels for convolutions and bilinear sampling, against the operators that they stand for.
#include "cofactor/ops/nn/sampling.h"
#include "cofactor/ops/shape/windows.h"
#include "cofactor/runtime/graph/simplify.h"
#include "support/device_test.h"
#include "support/random_graph.h"

namespace cofactor::testing {
namespace {

class Images : public DeviceTest {
 protected:
  // The graph gives the result by the kernel, and then by other means.
  static void ExpectBothAgree(const GraphFunction& graph, const Tensors& inputs, const char* op) {
    const Graph simplified = Must(Simplify(Must(GraphOf(graph, inputs))));
    EXPECT_EQ(std::ranges::count(simplified.nodes, op, [](const Node& n) { return n.op->name; }),
              1);
    const Tensors y = Evaluate(graph, inputs);
    EXPECT_THAT(y[0], Holds(y[1].shape(), Elements(y[1]), 400 * EpsilonOf(y[0].dtype())));
  }

  Random random_{3};
};

TEST_P(Images, ConvolutionsAgreeWithSumsOverTheirWindows) {
  struct Case {
    Shape x;
    Ints window, dilations;
    int64_t groups, m;
  };
  for (const Case& c :
       {Case{{3, 2, 17}, {2}, {1}, 1, 1}, Case{{2, 6, 8, 8}, {3, 3}, {1, 1}, 2, 15},
        Case{{15, 18, 9, 12}, {3, 3}, {1, 1}, 1, 8}, Case{{1, 3, 20, 31}, {2, 3}, {3, 2}, 3, 3},
        Case{{2, 2, 5, 6, 7}, {1, 2, 2}, {1, 1, 1}, 1, 9}}) {
    SCOPED_TRACE(ToString(c.x));
    const int64_t taps = c.x[1] / c.groups * Product(c.window);
    const auto graph = [&](const Values& x) {
      const Value windows =
          Windows(x[0], x[0].builder().Vector(c.window), {Ints(c.window.size(), 1), c.dilations});
      const Value columns = Reshape(windows, Shape{c.x[0], c.groups, taps, -1});
      return Values{MatMul(x[1], columns),
                    Sum(Unsqueeze(x[1], {-1}) * Unsqueeze(columns, {2}), {3})};
    };
    for (const DType dtype : {kFloat32, kFloat64}) {
      const Tensor x = Noise(c.x, dtype, random_);
      if (dtype == kFloat64) x.values<double>()[c.x.back() - 1] = NAN;
      ExpectBothAgree(graph, {x, Noise({c.groups, c.m, taps}, dtype, random_)}, "DirectConv");
    }
  }
}

// A volume of one slice is sampled by gathers. Its third coordinate lies on that slice.
TEST_P(Images, BilinearSamplesAgreeWithThoseOfAFlatVolume) {
  for (const Sampling& sampling :
       {Sampling{}, Sampling{.align_corners = true}, Sampling{.padding_mode = "border"}}) {
    const auto graph = [&](const Values& x) {
      return Values{SampleAt(x[0], x[1], sampling),
                    SampleAt(Unsqueeze(x[0], {2}), PadAxis(x[1], 2, 0, 1), sampling)};
    };
    ExpectBothAgree(graph,
                    {Noise({3, 2, 5, 7}, kFloat32, random_), Noise({3, 37, 2}, kFloat32, random_)},
                    "BilinearSample");
    const Tensor odd_points = Make({1, 5, 2}, {NAN, 0, 0.1, -INFINITY, 1e30, 0.2, -1, 1, 0.3, -9});
    ExpectBothAgree(graph, {Noise({1, 3, 1, 4}, kFloat64, random_), odd_points}, "BilinearSample");
  }
}

COFACTOR_TEST_ON_ALL_TARGETS(Images);

}  // namespace
}  // namespace cofactor::testing
