// Fused regions against the same graph run node by node.
#include "support/device_test.h"
#include "support/reference.h"

namespace cofactor::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Fusion : public DeviceTest {
 protected:
  static void ExpectSameAsUnfused(const GraphFunction& function, const Tensors& inputs,
                                  double tolerance) {
    const Tensors expected = Must(Try(function, inputs, {.node_by_node = true}));
    const Tensors found = Evaluate(function, inputs);
    for (size_t i = 0; i < found.size(); ++i)
      EXPECT_THAT(found[i], Holds(expected[i].shape(), Elements(expected[i]), tolerance))
          << "output " << i;
  }

  // The kernels that fusion makes of a graph that needs no simplifying, and the nodes beside them.
  static std::pair<size_t, size_t> KernelsAndOtherNodes(const GraphFunction& function,
                                                        const Tensors& inputs) {
    const Device device = Must(Device::Parse(options().device));
    Provider* const provider = Must(ProviderFor(device));
    const FusedGraph fused =
        Must(Registry::Default().fuser(device.kind)(Must(GraphOf(function, inputs)), *provider, 1));
    return {fused.kernels.size(), fused.graph.nodes.size() - fused.kernels.size()};
  }

  Tensor RandomBatch(int count, int n, DType dtype) {
    random_.complex = kComplexTypes.Has(dtype);
    Matrices matrices;
    while (std::ssize(matrices) < count) matrices.push_back(Gaussian(n, n, random_) * 0.3);
    return Stack(matrices, dtype);
  }

  Random random_{11};
};

// One step of a random graph on [batch,3,3] values. Each keeps them well-conditioned and near 1.
Value RandomStep(unsigned kind, Value a, Value b) {
  const Value definite = MatMul(a, Adjoint(a)) + EyeLike(a);
  switch (kind % 16) {
    case 0: return MatMul(a, b) * 0.5;
    case 1: return Inverse(definite);
    case 2: return Solve(definite, b);
    case 3: return Cholesky(definite) * 0.5;
    case 4: return TriangularSolve(definite, b, {.upper = true, .left = false});
    case 5: return Qr(definite).q;
    case 6: return b / Unsqueeze(Det(definite), {-2, -1});
    case 7: return Cast(Unsqueeze(Slogdet(definite).logabsdet, {-2, -1}), b.dtype()) * b * 0.3;
    case 8: return Concat({Slice(a, -1, 1, 3), Slice(MatrixTranspose(b), -1, -1, -2, -1)}, -1);
    case 9:
      return Gather(a, a.builder().Vector({2, 0, 2}), -2) - PadAxis(Slice(b, -1, 0, 2), -1, 1, 0);
    case 10: return Where(Less(Real(a), Real(b) + 0.01), a, -b);
    case 11: return Cast(Tanh(Real(a)) * Pow(Real(definite * Conj(definite)) + 1, -0.3), a.dtype());
    case 12: return a - Sum(b, {-1}, true) * 0.3 + Cast(Max(Real(a), {-2}, true), a.dtype()) * 0.3;
    // These mix the items, or iterate, and so end a region.
    case 13: return a - Mean(b, {0}, true);
    case 14: return a + Slice(b, 0, -1, INT64_MIN, -1) * 0.5;
    default: return Cast(Unsqueeze(Svd(definite).s, {-1}), b.dtype()) * b * 0.2;
  }
}

TEST_P(Fusion, RandomGraphsAndTheirGradientsAgree) {
  for (unsigned seed = 0; seed < (on_gpu() ? 12 : 96) && !HasFailure(); ++seed) {
    const DType dtype = std::array{kFloat64, kFloat32, kComplex128, kFloat64}[seed % 4];
    // 3 is also the size of the other axes.
    const int batch = std::array{67, 1, 3}[seed % 3];
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    const auto graph = [seed](const Values& x) {
      std::mt19937 choices(seed);
      Values values = {x[0], x[0] * x[1], MatMul(x[1], x[0])};
      for (int step = 0; step < 6; ++step) {
        const Value other = values[choices() % values.size()];
        values.push_back(RandomStep(choices(), values.back(), other));
      }
      Values outputs = Grad(Real(values.back() * values[4]), x);
      outputs.insert(outputs.end(), {values.back(), values[5]});
      return outputs;
    };
    const Tensor weights = Must(RandomBatch(1, 3, dtype).Reshaped({3, 3}));
    ExpectSameAsUnfused(graph, {RandomBatch(batch, 3, dtype), weights}, 4000 * EpsilonOf(dtype));
  }
}

TEST_P(Fusion, AFactorisationStaysInsideItsRegionAndASumOverTheBatchEndsIt) {
  const auto inside = [](const Values& x) { return Values{-MatMul(Inverse(Exp(x[0])), x[0])}; };
  const auto cut = [&](const Values& x) {
    return Values{Exp(-(inside(x)[0] * Sum(inside(x)[0], {0}, true)))};
  };
  const Tensor a = RandomBatch(100, 4, kFloat32);
  EXPECT_EQ(KernelsAndOtherNodes(inside, {a}), std::pair(size_t{1}, size_t{0}));
  EXPECT_EQ(KernelsAndOtherNodes(cut, {a}), std::pair(size_t{2}, size_t{1}));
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

TEST_P(Fusion, AConstantZeroDoesNotHideNan) {
  const auto graph = [](const Values& x) { return Values{MatMul(x[0], EyeLike(x[0])) + 1}; };
  EXPECT_THAT(Evaluate(graph, {Make({1, 2, 2}, {INFINITY, 1, 2, 3})})[0],
              Holds({1, 2, 2}, {INFINITY, NAN, 3, 4}));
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

COFACTOR_TEST_ON(Fusion, ::testing::Values("fused", "fused_cuda"));

}  // namespace
}  // namespace cofactor::testing
