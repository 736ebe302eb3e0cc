// Inputs that similar products get wrong, with the right values.
#include <latch>
#include <numeric>
#include <thread>

#include "support/device_test.h"
#include "support/orders.h"
#include "support/reference.h"

namespace cofactor::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class EdgeCase : public DeviceTest {
 protected:
  static Values Invert(const Values& x) { return {Inverse(x[0])}; }
  static Values InvertWithInfo(const Values& x) { return ApplyAll("Inverse", x); }
  static Values Determinant(const Values& x) { return {Det(x[0])}; }

  // The identity of order n with `corner` at its top left, to bring a small case to every tier.
  static Tensor Embedded(const Tensor& corner, int n) {
    const Matrix small = Unstack(corner)[0];
    Matrix a = Matrix::Identity(n, n);
    for (int i = 0; i < small.rows(); ++i) {
      for (int j = 0; j < small.rows(); ++j) a(i, j) = small(i, j);
    }
    return Stack({a}, corner.dtype());
  }

  // The largest error in the inverses of `count` multiples of a matrix, which exist on the device
  // alone.
  static double WorstErrorOfManyInverses(int64_t count, int n) {
    std::vector<float> scales(count);
    for (int64_t i = 0; i < count; ++i) scales[i] = static_cast<float>(2 << (i % 7));
    const auto error = [](const Values& x) {
      return Values{Max(Abs(Inverse(x[0] * x[1]) * x[0] - x[1]))};
    };
    return Elements(Evaluate(error, {Must(Tensor::FromValues({count, 1, 1}, scales)),
                                     Stack({Matrix::Identity(n, n)}, kFloat32)})[0])[0];
  }
};

TEST_P(EdgeCase, InverseIsRowMajor) {
  EXPECT_THAT(Evaluate(Invert, {Make({2, 2, 2}, {1, 4, 2, 3, 1, 3, 2, 4})})[0],
              Holds({2, 2, 2}, {-0.6, 0.8, 0.4, -0.2, -2, 1.5, 1, -0.5}));
}

TEST_P(EdgeCase, AMatrixThatIsNotSquareIsRefused) {
  EXPECT_THAT(ErrorOf(GraphOf(Invert, {Make({3, 4}, std::vector<double>(12))})),
              AllOf(HasSubstr("Inverse \"n\": A is not square"), HasSubstr("[3,4]")));
  EXPECT_THAT(ErrorOf(GraphOf(Invert, {Make({3}, {1, 2, 3})})),
              HasSubstr("Inverse \"n\": A has the shape [3], which is not a matrix"));
  GraphBuilder g;
  g.Output("y", Inverse(g.Input("a", kFloat64, {"rows", "columns"})));
  const Session session = Must(Session::Create(g.Build(), options()));
  EXPECT_THAT(ErrorOf(session.Run({{"a", Make({1, 2}, {1, 2})}})),
              AllOf(HasSubstr("A is not square"), HasSubstr("\"a\" float64[1,2]")));
}

TEST_P(EdgeCase, InfoMarksTheSingularMatrix) {
  EXPECT_THAT(
      Evaluate(InvertWithInfo, {Make({2, 2, 2}, {2, 0, 0, 2, 2, 6, 1, 3})}),
      ElementsAre(Holds({2, 2, 2}, {0.5, 0, 0, 0.5, NAN, NAN, NAN, NAN}), Holds({2}, {0, 2})));
}

TEST_P(EdgeCase, InfinityFlowsThroughWithoutAnError) {
  const auto checked = [](const Values& x) { return ApplyAll("Inverse", x, {}, true); };
  EXPECT_THAT(Evaluate(checked, {Make({1, 2, 2}, {INFINITY, 0, 0, 1})}),
              ElementsAre(Holds({1, 2, 2}, {NAN, NAN, NAN, NAN}), Holds({1}, {-1})));
}

TEST_P(EdgeCase, HiddenSingularityIsNeverSilentWithCheckCondition) {
  COFACTOR_SKIP_IF_FUSED("check_condition turns fusion off");
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const int n : kOrderOfEachTier) {
      std::string said;
      SessionOptions careful = options();
      careful.check_condition = true;
      careful.on_warning = [&](std::string_view message) { said = message; };
      const auto result =
          Try(Invert, {Embedded(Make({3, 3}, {3, 1, 4, 7, 2, 9, 5, 6, 11}, dtype), n)}, careful);
      EXPECT_THAT(result.ok() ? said : ErrorOf(result), HasSubstr("Inverse \"n\": matrix [0] is "))
          << n;
    }
  }
}

TEST_P(EdgeCase, ScaleIsNoSignOfSingularity) {
  for (const int n : kOrderOfEachTier) {
    const Tensor tiny =
        Stack({Unstack(Embedded(Make({2, 2}, {2, 1, 1, 1}), n))[0] * 1e-25L}, kFloat32);
    const Tensor huge =
        Stack({Unstack(Embedded(Make({2, 2}, {1, -1, -1, 2}), n))[0] * 1e25L}, kFloat32);
    EXPECT_THAT(Evaluate(InvertWithInfo, {tiny}),
                ElementsAre(Holds({1, n, n}, Elements(huge), 1e-6), Holds({1}, {0})));
    EXPECT_THAT(
        Evaluate(InvertWithInfo, {Embedded(Make({2, 2}, {1, 0, 0, 1e-10}, kFloat32), n)}),
        ElementsAre(Holds({1, n, n}, Elements(Embedded(Make({2, 2}, {1, 0, 0, 1e10}), n)), 1e-6),
                    Holds({1}, {0})));
  }
}

TEST_P(EdgeCase, DetNeitherCancelsNorOverflows) {
  const Tensor cancelling =
      Make({3, 3}, {10001, 1e4, 1e4, 1e4, 10001, 1e4, 1e4, 1e4, 10001}, kFloat32);
  const Tensor overflowing = Make({3, 3}, {1e30, 0, 0, 0, 1e30, 0, 0, 0, 1e-30}, kFloat32);
  for (const int n : kOrderOfEachTier) {
    EXPECT_THAT(Evaluate(Determinant, {Embedded(cancelling, n)})[0], Holds({1}, {30001}, 0.01));
    EXPECT_THAT(Evaluate(Determinant, {Embedded(overflowing, n)})[0], Holds({1}, {1e30}, 1e-6));
  }
}

TEST_P(EdgeCase, SlogdetAndCofactorStayInRangeWhereDetDoesNot) {
  for (const int n : kOrderOfEachTier) {
    for (const double scale : {1e-30, 1e30}) {
      const Tensors logs = Evaluate([](const Values& x) { return Values{Slogdet(x[0]).logabsdet}; },
                                    {Stack({Matrix::Identity(n, n) * scale}, kFloat32)});
      EXPECT_THAT(logs[0], Holds({1}, {n * std::log(scale)}, 1e-6));
    }
    const Tensor a = Embedded(
        Make({4, 4}, {1e30, 0, 0, 0, 0, 1e30, 0, 0, 0, 0, 1e-30, 0, 0, 0, 0, 1e-30}, kFloat32),
        n + 1);
    const Matrix cofactors =
        Unstack(Evaluate([](const Values& x) { return Values{Cofactor(x[0])}; }, {a})[0])[0];
    EXPECT_NEAR(cofactors(0, 0).real() / 1e-30, 1, 1e-6);
    EXPECT_NEAR(cofactors(3, 3).real() / 1e30, 1, 1e-6);
  }
  const Tensors tiny = Evaluate([](const Values& x) { return Values{Cofactor(x[0])}; },
                                {Make({2, 2}, {1e-30, 2e-30, 3e-30, 4e-30}, kFloat32)});
  EXPECT_THAT(Stack({Unstack(tiny[0])[0] * 1e30L}, kFloat64),
              Holds({1, 2, 2}, {4, -3, -2, 1}, 1e-6));
}

TEST_P(EdgeCase, ACofactorThatOverflowsLeavesTheOthersAlone) {
  for (const int n : kOrderOfEachTier) {
    const Tensor a = Embedded(Make({3, 3}, {1e30, 0, 0, 0, 1e30, 0, 0, 0, -1e-30}, kFloat32), n);
    const Tensor cofactors = Evaluate(
        [](const Values& x) { return Values{Slice(Slice(Cofactor(x[0]), 1, 0, 3), 2, 0, 3)}; },
        {a})[0];
    EXPECT_THAT(cofactors, Holds({1, 3, 3}, {-1, 0, 0, 0, -1, 0, 0, 0, INFINITY}, 1e-6));
  }
}

TEST_P(EdgeCase, EmptyMatricesAndBatches) {
  COFACTOR_SKIP_IF_FUSED("the values are empty");
  EXPECT_THAT(Evaluate(Determinant, {Make({0, 0}, {})})[0], Holds({}, {1}));
  EXPECT_THAT(
      Evaluate([](const Values& x) { return ApplyAll("Slogdet", x); }, {Make({2, 0, 0}, {})}),
      ElementsAre(Holds({2}, {1, 1}), Holds({2}, {0, 0})));
  EXPECT_THAT(Evaluate(Invert, {Make({0, 3, 3}, {})})[0], Holds({0, 3, 3}, {}));
  EXPECT_THAT(Evaluate(Invert, {Make({2, 0, 0}, {})})[0], Holds({2, 0, 0}, {}));
  for (const Shape& shape : {Shape{2, 0, 3}, Shape{2, 300, 0}}) {
    EXPECT_THAT(
        Evaluate([](const Values& x) { return ApplyAll("LuFactor", x); }, {Make(shape, {})}),
        ElementsAre(Holds(shape, {}), Holds({2, 0}, {}), Holds({2}, {0, 0})));
  }
  const auto solve = [](const Values& x) { return ApplyAll("Solve", x); };
  EXPECT_THAT(Evaluate(solve, {Make({2, 0, 0}, {}), Make({0, 100}, {})}),
              ElementsAre(Holds({2, 0, 100}, {}), Holds({2}, {0, 0})));
  for (const int n : kOrderOfEachTier) {
    EXPECT_THAT(Evaluate(solve, {Stack({Matrix(n, n)}, kFloat64), Make({n, 0}, {})}),
                ElementsAre(Holds({1, n, 0}, {}), Holds({1}, {1})));
  }
}

TEST_P(EdgeCase, BroadcastOperandsGetGradientsOfTheirOwnShapes) {
  const auto with_gradients = [](const Values& x) {
    const Value solution = Solve(x[0], x[1]);
    const Values gradients = Grad(solution, x);
    return Values{solution, gradients[0], gradients[1]};
  };
  const auto all = [](const Shape& shape, double value) {
    return Holds(shape, std::vector<double>(Product(shape), value));
  };
  const Matrix twice = Matrix::Identity(3, 3) * 2;
  const Tensor four = Must(Stack(Matrices(4, twice), kFloat64).Reshaped({2, 2, 3, 3}));
  EXPECT_THAT(Evaluate(with_gradients, {four, Make({1, 3, 2}, std::vector<double>(6, 1))}),
              ElementsAre(all({2, 2, 3, 2}, 0.5), all({2, 2, 3, 3}, -0.5), all({1, 3, 2}, 2)));
  EXPECT_THAT(Evaluate(with_gradients,
                       {Stack({twice}, kFloat64), Make({2, 2, 3, 2}, std::vector<double>(24, 1))}),
              ElementsAre(all({2, 2, 3, 2}, 0.5), all({1, 3, 3}, -2), all({2, 2, 3, 2}, 0.5)));
}

TEST_P(EdgeCase, ABroadcastMatrixIsFactoredOnceForTheSolutionAndItsGradient) {
  const Tensors inputs = {Make({2, 2}, {2, 0, 0, 2}), Make({3, 2, 1}, {1, 1, 1, 1, 1, 1})};
  const auto gradient = [](const Values& x) { return Values{Grad(Sum(Solve(x[0], x[1])), x[0])}; };
  const Session session = Must(Session::Create(GraphOf(gradient, inputs), options()));
  EXPECT_THAT(Must(RunInOrder(session, inputs))[0], Holds({2, 2}, {-0.75, -0.75, -0.75, -0.75}));
  const auto factors = [](const Node& node) {
    return node.op->name == "LuFactor" || node.op->name == "Solve";
  };
  ASSERT_EQ(std::ranges::count_if(session.graph().nodes, factors), 1);
  EXPECT_EQ(std::ranges::find_if(session.graph().nodes, factors)->op->name, "LuFactor");
}

TEST_P(EdgeCase, BatchesAndColumnsBeyondTheLimitsOfAGrid) {
  EXPECT_EQ(WorstErrorOfManyInverses(65536, 2), 0);
  EXPECT_EQ(WorstErrorOfManyInverses(524289, 2), 0);
  EXPECT_EQ(WorstErrorOfManyInverses(65537, 9), 0);
  std::vector<double> b(1 << 21);
  std::iota(b.begin(), b.end(), 0);
  const auto error = [](const Values& x) { return Values{Max(Abs(Solve(x[0], x[1]) * 2 - x[1]))}; };
  EXPECT_THAT(Evaluate(error, {Make({2, 2}, {2, 0, 0, 2}), Make({2, 1 << 20}, b)})[0],
              Holds({}, {0}, 0));
}

// Long, and so run only with --gtest_also_run_disabled_tests.
TEST_P(EdgeCase, DISABLED_OffsetsBeyond32Bits) {
  const auto error = [](const Values& x) {
    return Values{Max(Abs(Det(Expand(x[0], x[0].builder().Vector({(1 << 25) + 1, 4, 4}))) - 16))};
  };
  EXPECT_THAT(Evaluate(error, {Stack({Matrix::Identity(4, 4) * 2}, kFloat32)})[0],
              Holds({}, {0}, 0));
  for (const int n : on_gpu() ? std::vector{4, 16, 40, 130} : std::vector<int>()) {
    EXPECT_EQ(WorstErrorOfManyInverses((int64_t{1} << 31) / n / n + 3, n), 0) << n;
  }
}

TEST_P(EdgeCase, AnOutputMayBeBoundToItsInput) {
  Random random(3);
  for (const int n : kOrderOfEachTier) {
    const Tensor original = Stack({Gaussian(n, n, random), Gaussian(n, n, random)}, kFloat64);
    const Session session = Must(Session::Create(
        GraphOf([](const Values& x) { return Values{Inverse(x[0]), -x[0]}; }, {original}),
        options()));
    const Tensor input = Must(original.Clone(session.device()));
    const Tensors expected = Must(RunInOrder(session, {input}));
    EXPECT_EQ(Elements(input), Elements(original));
    Tensors outputs = {input, Tensor()};
    ASSERT_EQ(ErrorOf(session.Run(std::array{input}, outputs)), "no error");
    EXPECT_EQ(Elements(input), Elements(expected[0]));
    EXPECT_EQ(Elements(outputs[1]), Elements(expected[1]));
  }
}

TEST_P(EdgeCase, ProductsKeepAllOfFloat32) {
  COFACTOR_SKIP_IF_FUSED("the matrices are too large");
  const Tensor a = Stack({Matrix::Identity(64, 64) * (1 + 0x1p-12L)}, kFloat32);
  const Tensors product = Evaluate([](const Values& x) { return Values{MatMul(x[0], x[1])}; },
                                   {a, Stack({Matrix::Identity(64, 64)}, kFloat32)});
  EXPECT_EQ(Elements(product[0]), Elements(a));
}

TEST_P(EdgeCase, EightThreadsMakeTheFirstCallAtOnce) {
  constexpr int kThreads = 8;
  Random random(4);
  for (const int n : kOrderOfEachTier) {
    Tensors inputs;
    for (int t = 0; t < kThreads; ++t)
      inputs.push_back(Stack(Matrices(1 + t % 3 * 20, Gaussian(n, n, random)), kFloat32));
    GraphBuilder g;
    g.Output("y", Inverse(g.Input("a", kFloat32, {"batch", n, n})));
    const Session session = Must(Session::Create(g.Build(), options()));
    std::vector<absl::StatusOr<Tensors>> results(kThreads);
    std::latch ready(kThreads);
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int t = 0; t < kThreads; ++t) {
      threads.emplace_back([&, t] {
        ready.arrive_and_wait();
        results[t] = RunInOrder(session, {inputs[t]});
      });
    }
    threads.clear();
    const Session serial = Must(Session::Create(g.Build(), options()));
    for (int t = 0; t < kThreads; ++t)
      EXPECT_EQ(Elements(Must(results[t])[0]), Elements(Must(RunInOrder(serial, {inputs[t]}))[0]))
          << n;
  }
}

TEST_P(EdgeCase, DetHasAGradientAtSingularMatrices) {
  const auto gradient = [](const Values& x) { return Values{Grad(Det(x[0]), x[0])}; };
  EXPECT_THAT(Evaluate(gradient, {Make({2, 2}, {2, 6, 1, 3})})[0], Holds({2, 2}, {3, -1, -6, 2}));
  const Tensor diagonal = Make({4, 4}, {0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 2, 0, 0, 0, 0, 3});
  for (const int n : {4, 12, 40, 260}) {
    std::vector<double> expected(static_cast<size_t>(n) * n);
    expected[0] = 6;
    EXPECT_THAT(Evaluate(gradient, {Embedded(diagonal, n)})[0], Holds({1, n, n}, expected));
  }
}

TEST_P(EdgeCase, MaskingByInfoKeepsABatchTrainable) {
  const auto masked_gradients = [](std::string_view op) {
    return [op](const Values& x) {
      Values inputs = {x[0], x[1]};
      if (op.ends_with("Inverse") || op == "LuFactor" || op == "Cholesky") inputs.pop_back();
      if (op == "LuSolve")
        inputs.insert(inputs.begin() + 1, x[0].builder().Constant(Tensor::Vector<int>({1, 2})));
      const Values outputs = ApplyAll(op, inputs);
      const Values first =
          Grad(Where(Unsqueeze(Equal(outputs.back(), 0), {1, 2}), outputs[0], 0), x);
      return Values{first[0], first[1], Grad(first[0] * first[0], x[0])};
    };
  };
  const Tensor b = Make({2, 2, 1}, {1, 1, 1, 1});
  EXPECT_THAT(
      Evaluate(masked_gradients("Inverse"), {Make({2, 2, 2}, {2, 0, 0, 2, 2, 6, 1, 3}), b})[0],
      Holds({2, 2, 2}, {-0.25, -0.25, -0.25, -0.25, 0, 0, 0, 0}));
  for (const std::string_view op : {"Inverse", "Solve", "LuFactor", "LuSolve", "TriangularSolve",
                                    "Cholesky", "CholeskySolve", "CholeskyInverse"}) {
    const Tensors regular =
        Evaluate(masked_gradients(op), {Make({2, 2, 2}, {2, 0, 0, 2, 2, 0, 0, 2}), b});
    for (const double bad : {0.0, double{NAN}}) {
      const Tensors found =
          Evaluate(masked_gradients(op), {Make({2, 2, 2}, {2, 0, 0, 2, bad, 6, 0, 3}), b});
      for (size_t i = 0; i < found.size(); ++i) {
        std::vector<double> expected = Elements(regular[i]);
        std::fill(expected.begin() + std::ssize(expected) / 2, expected.end(), 0);
        EXPECT_THAT(found[i], Holds(regular[i].shape(), expected)) << op << ' ' << bad << ' ' << i;
      }
    }
  }
}

TEST_P(EdgeCase, AFailedMatrixThatIsNotMaskedHasANanGradient) {
  const auto gradient = [](const Values& x) {
    return Values{Grad(InverseWithInfo(x[0]).result, x[0])};
  };
  EXPECT_THAT(Elements(Evaluate(gradient, {Make({2, 2}, {2, 6, 1, 3})})[0]),
              Each(::testing::IsNan()));
}

COFACTOR_TEST_ON_DEVICES(EdgeCase);
COFACTOR_TEST_FUSED_ON_GPU(EdgeCase);

}  // namespace
}  // namespace cofactor::testing
