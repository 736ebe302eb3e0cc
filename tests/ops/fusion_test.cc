// Fused regions against the same graph run node by node.
#include "support/random_graph.h"
#include "support/unfused.h"

namespace cofactor::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Fusion : public DeviceTest {
 protected:
  static void ExpectSameAsUnfused(const GraphFunction& function, const Tensors& inputs,
                                  double tolerance) {
    testing::ExpectSameAsUnfused(function, inputs, options(), tolerance);
  }

  // The kernels that fusion makes of a graph that needs no simplifying, and the nodes beside them.
  static std::pair<size_t, size_t> KernelsAndOtherNodes(const GraphFunction& function,
                                                        const Tensors& inputs) {
    const Device device = Must(Device::Parse(options().device));
    Provider* const provider = Must(ProviderFor(device));
    const FusedGraph fused =
        Must(Registry::Default().fuser(device.kind)(Must(GraphOf(function, inputs)), *provider, 1));
    const size_t kernels = std::ranges::count_if(
        fused.fusions,
        [](const FusedGraph::Fusion& fusion) { return fusion.kernel.run != nullptr; });
    return {kernels, fused.graph.nodes.size() - kernels};
  }

  Random random_{11};
};

TEST_P(Fusion, RandomGraphsAndTheirGradientsAgree) {
  for (unsigned seed = 0; seed < (on_gpu() ? 12 : 96) && !HasFailure(); ++seed) {
    const DType dtype = std::array{kFloat64, kFloat32, kComplex128, kFloat64}[seed % 4];
    // 3 is also the size of the other axes.
    const int batch = std::array{67, 1, 3}[seed % 3];
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    std::mt19937 choices(seed);
    Steps steps;
    while (steps.size() < 6) steps.push_back({choices(), choices()});
    ExpectSameAsUnfused(WithGradient(RandomGraph(steps)), RandomGraphInputs(batch, dtype, random_),
                        4000 * EpsilonOf(dtype));
  }
}

// On a GPU that is several kernels, which hand values on through memory.
TEST_P(Fusion, ALongRegionAndItsGradientAgree) {
  Steps steps;
  while (steps.size() < 26) steps.emplace_back(steps.size() % 13, steps.size() / 2);
  ExpectSameAsUnfused(WithGradient(RandomGraph(steps)), RandomGraphInputs(100, kFloat64, random_),
                      1e-11);
}

// Each matrix meets many points, which are then the items of a region of their own.
TEST_P(Fusion, AValueMayBeSharedByManyItems) {
  const auto graph = [](const Values& x) {
    const Value inverse = Inverse(MatMul(x[0], Adjoint(x[0])) + EyeLike(x[0]));
    const Value points = Reshape(x[1], Shape{5, 300, 3, 1});
    const Value moved = MatMul(Unsqueeze(inverse, {1}), points - 0.5);
    return Values{Exp(-Sum(moved * points, {-2})), inverse};
  };
  ExpectSameAsUnfused(
      WithGradient(graph),
      {RandomBatch(5, 3, kFloat64, random_), RandomBatch(500, 3, kFloat64, random_)}, 1e-11);
}

TEST_P(Fusion, AFactorisationStaysInsideItsRegionAndASumOverTheBatchEndsIt) {
  const auto inside = [](const Values& x) { return Values{-MatMul(Inverse(Exp(x[0])), x[0])}; };
  const auto cut = [&](const Values& x) {
    return Values{Exp(-(inside(x)[0] * Sum(inside(x)[0], {0}, true)))};
  };
  const Tensor a = RandomBatch(100, 4, kFloat32, random_);
  EXPECT_EQ(KernelsAndOtherNodes(inside, {a}), std::pair(size_t{1}, size_t{0}));
  EXPECT_EQ(KernelsAndOtherNodes(cut, {a}), std::pair(size_t{2}, size_t{1}));
}

TEST_P(Fusion, TheCpuFusesElementwiseNodesOnlyInALongChainOfCheapOnes) {
  if (on_gpu()) GTEST_SKIP() << "a GPU compiles its regions";
  const auto chain = [](int links, bool with_calls) {
    return [=](const Values& x) {
      Value y = x[0];
      for (int i = 0; i < links; ++i) y = (with_calls ? Exp(y) : y) * x[0] + x[0];
      return Values{y};
    };
  };
  const Tensor a = RandomBatch(512, 4, kFloat32, random_);
  EXPECT_EQ(KernelsAndOtherNodes(chain(8, false), {a}), std::pair(size_t{1}, size_t{0}));
  EXPECT_EQ(KernelsAndOtherNodes(chain(1, false), {a}), std::pair(size_t{0}, size_t{2}));
  EXPECT_EQ(KernelsAndOtherNodes(chain(8, true), {a}), std::pair(size_t{0}, size_t{24}));
}

TEST_P(Fusion, AFailureNamesItsOwnNodeAndMatrix) {
  const auto graph = [](const Values& x) {
    const Value product = MatMul(x[0], x[0]);
    const GraphBuilder::Scope scope(x[0].builder(), "s_inv");
    return Values{-Inverse(product)};
  };
  const Tensor a = Make({3, 1, 1}, {2, 0, 0});
  EXPECT_EQ(ErrorOf(Try(graph, {a})),
            "Inverse \"s_inv\": matrix [1] is singular: U(1,1) is zero (2 of 3 matrices failed)");
  SessionOptions lenient = options();
  lenient.on_failure = OnFailure::kNan;
  EXPECT_THAT(Must(Try(graph, {a}, lenient))[0], Holds({3, 1, 1}, {-0.25, NAN, NAN}));
}

TEST_P(Fusion, BoolsPivotsAndInfoCrossTheBoundary) {
  const auto graph = [](const Values& x) {
    const auto [factors, info] = LuFactorWithInfo(Where(x[1], x[0], 0));
    return Values{factors.pivots, info, Equal(info, 0),
                  LuSolveWithInfo({factors.lu, x[2]}, x[0]).result};
  };
  Tensors inputs = {Make({2, 2, 2}, {1, 4, 2, 3, 1, 4, 2, 3}), Make({2, 1, 1}, {1, 0}, kBool),
                    Make({2}, {2, 2}, kInt32)};
  EXPECT_THAT(Evaluate(graph, inputs),
              ElementsAre(Holds({2, 2}, {2, 2, 1, 2}), Holds({2}, {0, 1}), Holds({2}, {1, 0}),
                          Holds({2, 2, 2}, {1, 0, 0, 1, NAN, NAN, NAN, NAN})));
  inputs[2] = Make({2}, {3, 2}, kInt32);
  EXPECT_THAT(ErrorOf(Try(graph, inputs)), HasSubstr("has a pivot outside 1 to 2"));
}

TEST_P(Fusion, IntegersKeepDigitsThatAFloatWouldLose) {
  const auto graph = [](const Values& x) {
    const Value moved = Concat({Slice(x[0], 1, 1, 2), Slice(x[0], 1, 0, 1)}, 1);
    return Values{MatMul(MatMul(moved, x[1]), x[1]), Not(Not(Equal(moved, 0x1p24)))};
  };
  EXPECT_THAT(
      Evaluate(graph, {Make({1, 2}, {0x1p24 + 1, 3}, kInt32), Make({2, 2}, {1, 0, 1, 1}, kInt32)}),
      ElementsAre(Holds({1, 2}, {0x1p25 + 5, 0x1p24 + 1}), Holds({1, 2}, {0, 0})));
}

TEST_P(Fusion, AConstantZeroHidesNanOnlyInAMatrixProduct) {
  const auto graph = [](const Values& x) {
    return Values{MatMul(x[0], EyeLike(x[0])) + 1, x[0] * EyeLike(x[0]) + 1};
  };
  EXPECT_THAT(Evaluate(graph, {Make({1, 2, 2}, {1, INFINITY, 2, 3})}),
              ElementsAre(Holds({1, 2, 2}, {2, INFINITY, 3, 4}), Holds({1, 2, 2}, {2, NAN, 1, 4})));
}

// A GPU records the second run with the same memory, and replays it from then on.
TEST_P(Fusion, RepeatedRunsSeeNewDataAndNewFailures) {
  const auto graph = [](const Values& x) {
    return Values{Sum(MatMul(Inverse(x[0] * Sum(x[0], {0})), x[0]), {0})};
  };
  const Session session =
      Must(Session::Create(GraphOf(graph, {Make({2, 1, 1}, {0, 0})}), options()));
  const Tensors inputs = {Must(Tensor::Allocate(kFloat64, {2, 1, 1}, session.device()))};
  Tensors outputs = {Must(Tensor::Allocate(kFloat64, {1, 1}, session.device()))};
  for (const double x : {1, 3, 0, 7, 0, 15}) {
    ASSERT_TRUE(inputs[0].CopyFrom(Make({2, 1, 1}, {1, x})).ok());
    EXPECT_THAT(ErrorOf(session.Run(inputs, outputs)),
                HasSubstr(x == 0 ? "matrix [1] is singular" : "no error"));
    if (x != 0) {
      EXPECT_THAT(outputs[0], Holds({1, 1}, {2 / (1 + x)}));
    }
  }
}

COFACTOR_TEST_ON(Fusion, ::testing::ValuesIn(AllFusedTargets()));

}  // namespace
}  // namespace cofactor::testing
