// The kernels for convolutions, pools and sampling, against the same with windows or gathers.
#include "cofactor/ops/nn/convolution.h"
#include "cofactor/ops/nn/sampling.h"
#include "cofactor/ops/reduce/pooling.h"
#include "cofactor/runtime/graph/simplify.h"
#include "support/device_test.h"
#include "support/random_graph.h"

namespace cofactor::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;
using ::testing::StartsWith;

class Images : public DeviceTest {
 protected:
  // The graph gives a result, and then the same by other means. Returns whether `op` has a step.
  static bool BothAgreeByKernel(const GraphFunction& graph, const Tensors& inputs, const char* op) {
    const Tensors y = Evaluate(graph, inputs);
    EXPECT_THAT(y[0], Holds(y[1].shape(), Elements(y[1]), 400 * EpsilonOf(y[0].dtype())));
    const Graph simplified = Must(
        Simplify(Must(GraphOf(graph, inputs)), on_gpu() ? DeviceKind::kCuda : DeviceKind::kCpu));
    return std::ranges::count(simplified.nodes, op, [](const Node& n) { return n.op->name; }) == 1;
  }

  // In float64 it holds a NaN, which must reach only the windows that hold it.
  Tensor Image(const Shape& shape, DType dtype) {
    const Tensor x = Noise(shape, dtype, random_);
    if (dtype == kFloat64) x.values<double>()[shape.back() - 1] = NAN;
    return x;
  }

  bool ConvolvesByKernel(const Shape& x, const Shape& w, const Convolution& how, DType dtype) {
    SCOPED_TRACE(absl::StrCat(ToString(x), " with ", ToString(w)));
    const auto graph = [&](const Values& in) {
      const Value bias = dtype == kFloat32 ? in[2] : Value();
      return Values{Conv(in[0], in[1], bias, how), ConvByWindows(in[0], in[1], bias, how)};
    };
    return BothAgreeByKernel(
        graph, {Image(x, dtype), Noise(w, dtype, random_), Noise({w[0]}, dtype, random_)}, "Conv");
  }

  Random random_{3};
};

TEST_P(Images, ConvolutionsAgreeWithProductsOfTheirWindows) {
  struct Case {
    Shape x, w;
    Ints dilations, pads;
  };
  for (const Case& c :
       {Case{{3, 2, 17}, {1, 2, 2}, {1}, {0, 0}}, Case{{90, 2, 50}, {3, 2, 5}, {2}, {8, 0}},
        Case{{2, 6, 8, 8}, {30, 3, 3, 3}, {1, 1}, {0, 0, 0, 0}},
        Case{{40, 4, 6, 6}, {16, 4, 3, 3}, {1, 1}, {1, 1, 1, 1}},
        Case{{9, 30, 9, 12}, {74, 15, 3, 3}, {1, 1}, {0, 2, 1, 0}},
        Case{{5, 3, 20, 31}, {9, 1, 4, 8}, {3, 2}, {12, 7, 2, 7}},
        Case{{9, 1, 20, 20}, {8, 1, 7, 7}, {1, 1}, {3, 3, 3, 3}},
        Case{{7, 2, 9, 10, 11}, {9, 2, 3, 2, 2}, {1, 1, 1}, {1, 0, 1, 1, 1, 0}}}) {
    const Convolution how{{Ints(c.dilations.size(), 1), c.dilations}, c.pads, c.x[1] / c.w[1]};
    for (const DType dtype : {kFloat32, kFloat64})
      EXPECT_TRUE(ConvolvesByKernel(c.x, c.w, how, dtype));
  }
}

TEST_P(Images, SoDoThoseWithAnyStridesAndPadding) {
  std::mt19937 choices(1);
  const auto from = [&](int least, int most) {
    return std::uniform_int_distribution(least, most)(choices);
  };
  int by_kernel = 0;
  for (int i = 0; i < 60; ++i) {
    const int rank = 1 + i % 3;
    Convolution how{.groups = from(1, 2)};
    Shape w = {how.groups * from(1, 11), from(1, 3)};
    Shape x = {from(1, 2), how.groups * w[1]};
    for (int axis = 0; axis < rank; ++axis) {
      how.steps.strides.push_back(from(1, 3));
      how.steps.dilations.push_back(from(1, 2));
      how.pads.insert(how.pads.end(), {from(0, 4), from(0, 2)});
      w.push_back(from(1, 4));
      x.push_back(from(7, rank == 1 ? 200 : 36 / rank));
    }
    by_kernel += ConvolvesByKernel(x, w, how, i % 2 == 0 ? kFloat32 : kFloat64);
  }
  EXPECT_GE(by_kernel, on_gpu() ? 5 : 40);
}

TEST_P(Images, AConvolutionTakesOverAReluThatAloneReadsIt) {
  const Tensors inputs = {Image({4, 4, 6, 6}, kFloat64), Noise({5, 4, 3, 3}, kFloat64, random_)};
  const auto steps = [&](bool keeps_sums) {
    const auto graph = [&](const Values& x) {
      const Value y = Conv(x[0], x[1], {}, {{{1, 1}, {1, 1}}, {1, 1, 1, 1}});
      return keeps_sums ? Values{Relu(y), y} : Values{Relu(y)};
    };
    std::vector<std::string> labels;
    SessionOptions joining = options();
    joining.fuse = true;
    joining.on_step = [&](const StepTime& step) { labels.emplace_back(step.label); };
    const Tensor apart = Evaluate(graph, inputs)[0];
    EXPECT_THAT(Must(Try(graph, inputs, joining))[0], Holds(apart.shape(), Elements(apart)));
    return labels;
  };
  EXPECT_THAT(steps(false), ElementsAre(StartsWith("Conv")));
  EXPECT_THAT(steps(true), ElementsAre(StartsWith("Conv"), StartsWith("Relu")));
}

TEST_P(Images, PoolsAgreeWithReductionsOfTheirWindows) {
  for (const auto& [shape, how] : {std::pair(Shape{2, 3, 700}, Pooling{{5}, {{2}, {3}}}),
                                   {{3, 2, 9, 12}, {{3, 3}, {{2, 2}, {1, 1}}}},
                                   {{1, 2, 6, 7, 8}, {{2, 1, 3}, {{1, 3, 1}, {2, 1, 2}}}}}) {
    const auto largest = [&](const Values& x) {
      return Values{MaxPool(x[0], how), Max(how.WindowsOf(x[0]), how.axes())};
    };
    const auto mean = [&](const Values& x) {
      return Values{AveragePool(x[0], how), Mean(how.WindowsOf(x[0]), how.axes())};
    };
    for (const DType dtype : {kFloat32, kFloat64}) {
      EXPECT_TRUE(BothAgreeByKernel(largest, {Image(shape, dtype)}, "MaxPool"));
      EXPECT_TRUE(BothAgreeByKernel(mean, {Image(shape, dtype)}, "SumPool"));
    }
  }
}

TEST_P(Images, ElementsThatTieInAWindowShareItsGradientEqually) {
  const auto graph = [](const Values& x) {
    return Values{Grad(MaxPool(x[0], {{2, 2}, {{1, 1}, {1, 1}}}) * 6, x[0])};
  };
  EXPECT_THAT(Evaluate(graph, {Make({1, 1, 2, 3}, {5, 5, 1, 0, 5, 2})})[0],
              Holds({1, 1, 2, 3}, {2, 5, 0, 0, 5, 0}));
}

TEST_P(Images, BilinearSamplesAgreeWithGathers) {
  for (const Sampling& how :
       {Sampling{}, Sampling{.align_corners = true}, Sampling{.padding_mode = "border"}}) {
    const auto graph = [&](const Values& x) {
      return Values{GridSample(x[0], x[1], how), GridSampleByGather(x[0], x[1], how)};
    };
    EXPECT_TRUE(BothAgreeByKernel(
        graph, {Noise({3, 2, 5, 7}, kFloat32, random_), Noise({3, 2, 19, 2}, kFloat32, random_)},
        "GridSample"));
    const Tensor odd_points =
        Make({1, 1, 5, 2}, {NAN, 0, 0.1, -INFINITY, 1e30, 0.2, -1, 1, 0.3, -9});
    EXPECT_TRUE(BothAgreeByKernel(graph, {Noise({1, 3, 1, 4}, kFloat64, random_), odd_points},
                                  "GridSample"));
  }
}

TEST(ImageFiles, KeepTheirConvolutionsPoolsAndSamples) {
  const Graph read = Must(ParseOnnxText(R"(<ir_version: 10, opset_import: ["": 16]>
      g (float[n,2,h,w] x, float[3,2,3,3] k, float[n,4,4,2] grid) => (y) {
        a = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, k)
        b = MaxPool<kernel_shape=[2,2], pads=[1,1,0,0]>(a)
        c = AveragePool<kernel_shape=[2,2]>(b)
        y = GridSample<mode="bilinear">(c, grid) })"));
  const Graph saved = Must(Simplify(Must(ParseOnnx(Must(SerializeOnnx(read, {.strict = true}))))));
  std::vector<std::string> ops;
  std::ranges::transform(saved.nodes, std::back_inserter(ops),
                         [](const Node& n) { return n.op->name; });
  EXPECT_THAT(ops, ::testing::IsSupersetOf({"Conv", "MaxPool", "AveragePool", "GridSample"}));
  EXPECT_THAT(ops, Not(Contains("Gather")));
}

COFACTOR_TEST_UNFUSED_ON_ALL_TARGETS(Images);

}  // namespace
}  // namespace cofactor::testing
