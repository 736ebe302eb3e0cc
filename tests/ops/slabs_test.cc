// Large batches on the CPU, which run a slab at a time, against the same graph run node by node.
#include "absl/strings/match.h"
#include "cofactor/ops/nn/convolution.h"
#include "cofactor/ops/nn/sampling.h"
#include "cofactor/ops/reduce/pooling.h"
#include "support/random_graph.h"
#include "support/unfused.h"

namespace cofactor::testing {
namespace {

using ::testing::HasSubstr;

class Slabs : public ::testing::Test {
 protected:
  // A prime, so that the last slab overlaps.
  static constexpr int kBatch = 2053;

  absl::StatusOr<Tensors> Run(const GraphFunction& function, const Tensors& inputs) {
    SessionOptions options{.threads = 2};
    options.on_step = [&](const auto& step) { slabbed_ += absl::StrContains(step.label, "slabs"); };
    return RunInOrder(Must(Session::Create(GraphOf(function, inputs), options)), inputs);
  }

  void ExpectSameAsUnfused(const GraphFunction& function, const Tensors& inputs) {
    for (const std::string& label :
         testing::ExpectSameAsUnfused(function, inputs, {.threads = 2}, 1e-9))
      slabbed_ += absl::StrContains(label, "slabs") ? 1 : 0;
  }

  Tensor Batch(int n, int count = kBatch) { return RandomBatch(count, n, kFloat64, random_); }

  Random random_{17};
  int slabbed_ = 0;
};

TEST_F(Slabs, RandomGraphsAndTheirGradientsAgree) {
  for (unsigned seed = 0; seed < 8 && !HasFailure(); ++seed) {
    std::mt19937 choices(seed);
    Steps steps;
    while (steps.size() < 5) steps.push_back({choices(), choices()});
    // A node without an item rule keeps it from being one region.
    const auto graph = [&](const Values& x) {
      return RandomGraph(steps)({CumSum(Sin(x[0]) * x[1], 2), x[1]});
    };
    ExpectSameAsUnfused(WithGradient(graph), RandomGraphInputs(8 * kBatch + 3, kFloat64, random_));
  }
  EXPECT_GE(slabbed_, 8);
}

TEST_F(Slabs, EveryKindOfNodeKeepsItsRowsApart) {
  const auto graph = [](const Values& x) {
    GraphBuilder& builder = x[0].builder();
    const Value a =
        Softmax(MatMul(x[0], x[1]), 1) + LayerNormalization(x[0], Sum(x[1], {0, 1}), {});
    const Value windows =
        Apply("Windows", {a, builder.Vector({2})}, {{"strides", Ints{3}}, {"dilations", Ints{1}}});
    const Value positions = Cast(Abs(Tanh(x[0])) * 11, kInt64);
    const Value looked_up = Gather(Reshape(x[1], Shape{-1}), positions + 100);
    const Value rows = Reshape(Concat({a, looked_up}, 1), Shape{-1, 12});
    const Value values = Eigh(MatMul(a, MatrixTranspose(a))).values;
    return Values{Sum(windows, {-2}), Slice(Sum(rows * rows, {1}, true), 1, 0, 1), values};
  };
  ExpectSameAsUnfused(WithGradient(graph), {Batch(12), Batch(12, 1)});
  EXPECT_GE(slabbed_, 1);
}

TEST_F(Slabs, ImagesKeepTheirRowsApart) {
  const auto graph = [](const Values& x) {
    const Value images = Reshape(Tanh(x[0]), Shape{kBatch, 1, 16, 16});
    const Value y =
        Conv(images, Reshape(x[1], Shape{4, 1, 2, 2}), {}, {{{1, 1}, {1, 1}}, {0, 0, 1, 1}});
    return Values{GridSample(MaxPool(y, {{2, 2}, {{1, 1}, {1, 1}}}),
                             Reshape(x[0], Shape{kBatch, 8, 16, 2}), {})};
  };
  ExpectSameAsUnfused(graph, {Batch(16), Batch(4, 1)});
  EXPECT_EQ(slabbed_, 1);
}

// Each of these reads rows of the first half's result that lie in other slabs.
TEST_F(Slabs, ANodeThatMixesRowsWaitsForAllOfThem) {
  const std::vector<std::function<Value(Value)>> mixers = {
      [](Value a) { return Gather(a, kBatch - 1 - Iota(SizeAlong(a, 0))); },
      [](Value a) { return Slice(a, 0, -1, INT64_MIN, -1); },
      [](Value a) { return PadAxis(a, 0, 1, -1); },
      [](Value a) { return CumSum(a, 0); },
      [](Value a) { return Softmax(a, 0); },
      [](Value a) { return a - Mean(a, {0}); },
      [](Value a) { return Slice(Concat({a, -a}, 0), 0, 1, 2 * kBatch, 2); },
      [](Value a) { return Reshape(Transpose(a, {1, 0, 2}), ShapeOf(a)); }};
  const Tensor x = Batch(16);
  for (const auto& mix : mixers) {
    slabbed_ = 0;
    const auto graph = [&](const Values& in) {
      const Value a = Softmax(MatMul(in[0], in[0]));
      return Values{Softmax(MatMul(mix(a), a))};
    };
    ExpectSameAsUnfused(graph, {x});
    EXPECT_EQ(slabbed_, 2);
  }
}

TEST_F(Slabs, AFailureNamesItsMatrixInTheWholeBatch) {
  const Tensor x = Batch(16);
  std::ranges::fill(x.values<double>().subspan(size_t{2000} * 256, 256), 0);
  const auto graph = [](const Values& in) {
    return Values{Softmax(Inverse(MatMul(in[0], in[0])))};
  };
  EXPECT_THAT(ErrorOf(Run(graph, {x})), HasSubstr("Inverse \"n\": matrix [2000] is singular"));
  EXPECT_EQ(slabbed_, 1);
}

TEST_F(Slabs, ARunStopsBetweenThem) {
  const auto graph = [](const Values& in) { return Values{Softmax(MatMul(in[0], in[0]))}; };
  const Tensors inputs = {Batch(16)};
  const Session session = Must(Session::Create(GraphOf(graph, inputs), {.threads = 1}));
  Must(RunInOrder(session, inputs));
  int questions = 0;
  const CancellationScope scope(
      [&] { return ++questions < 10 ? absl::OkStatus() : absl::CancelledError("enough"); });
  EXPECT_THAT(ErrorOf(RunInOrder(session, inputs)), HasSubstr("enough"));
}

}  // namespace
}  // namespace cofactor::testing
