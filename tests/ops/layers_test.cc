// A GPU's convolutions, with the padding, the bias and the Relu that they take over.
#include "cofactor/ops/shape/windows.h"
#include "support/random_graph.h"
#include "support/unfused.h"

namespace cofactor::testing {
namespace {

using ::testing::SizeIs;

struct Layer {
  // Of X, W and the bias: the padded X, the product, that with the bias, and the Relu of that.
  Values Stages(const Values& given) const {
    const Value padded = Pad(given[0], pads, fill);
    const Value windows =
        Windows(padded, padded.builder().Vector(window), {Ints(window.size(), 1), dilations});
    const Value columns = Reshape(windows, Shape{padded.shape()[0], groups, taps(), -1});
    const Value y = Reshape(MatMul(given[1], columns), Shape{padded.shape()[0], groups * m, -1});
    const Value biased = y + given[2];
    return {padded, y, biased, Relu(biased)};
  }
  int64_t taps() const { return x[1] / groups * Product(window); }

  Shape x;
  Ints window, dilations, pads;
  int64_t groups, m;
  double fill = 0;
};

class Layers : public DeviceTest {
 protected:
  // With these of the stages as outputs.
  Labels Check(const Layer& layer, const std::vector<int>& outputs, DType dtype = kFloat32,
               const Shape& bias = {}) {
    SCOPED_TRACE(ToString(layer.x));
    const Tensor x = Noise(layer.x, dtype, random_);
    if (dtype == kFloat64) x.values<double>()[layer.x.back() - 1] = NAN;
    const auto graph = [&](const Values& given) {
      const Values stages = layer.Stages(given);
      Values chosen;
      for (const int stage : outputs) chosen.push_back(stages[stage]);
      return chosen;
    };
    return ExpectSameAsUnfused(
        graph,
        {x, Noise({layer.groups, layer.m, layer.taps()}, dtype, random_),
         Noise(bias.empty() ? Shape{layer.groups * layer.m, 1} : bias, dtype, random_)},
        options(), 400 * EpsilonOf(dtype));
  }

  const Layer usual_{{40, 4, 6, 6}, {3, 3}, {1, 1}, {0, 0, 1, 1, 0, 0, 1, 1}, 1, 16};
  Random random_{3};
};

TEST_P(Layers, AreOneStep) {
  for (const Layer& layer :
       {usual_, Layer{{90, 2, 50}, {5}, {2}, {0, 0, 8, 0, 0, 0}, 1, 3},
        Layer{{9, 30, 9, 12}, {3, 3}, {1, 1}, {0, 0, 0, 2, 0, 0, 1, 0}, 2, 19},
        Layer{{5, 3, 20, 31}, {4, 8}, {3, 2}, {0, 0, 12, 7, 0, 0, 2, 7}, 3, 3},
        Layer{{7, 2, 9, 10, 11}, {3, 2, 2}, {1, 1, 1}, {0, 0, 1, 0, 1, 0, 0, 1, 1, 0}, 1, 9}}) {
    for (const DType dtype : {kFloat32, kFloat64}) EXPECT_THAT(Check(layer, {3}, dtype), SizeIs(1));
  }
}

TEST_P(Layers, KeepWhatOthersRead) {
  for (const int stage : {0, 1, 2}) Check(usual_, {stage, 3});
}

TEST_P(Layers, LeaveOtherPaddingAndOtherSumsAlone) {
  Layer ones = usual_;
  ones.fill = 1;
  Layer cut = usual_;
  cut.pads[2] = -1;
  Layer longer_batch = usual_;
  longer_batch.pads[0] = 2;
  const Layer large_window{{9, 1, 20, 20}, {7, 7}, {1, 1}, {0, 0, 3, 3, 0, 0, 3, 3}, 1, 8};
  for (const Layer& layer : {ones, cut, longer_batch, large_window}) Check(layer, {3});
  for (const Shape& other : {Shape{36}, Shape{16, 36}, Shape{40, 1, 1}})
    Check(usual_, {3}, kFloat32, other);
}

COFACTOR_TEST_ON(Layers, ::testing::Values("fused_cuda"));

}  // namespace
}  // namespace cofactor::testing
