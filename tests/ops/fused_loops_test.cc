// Loops and branches inside kernels, against the same graph run node by node by the host.
#include "cofactor/ops/control/any_item.h"
#include "cofactor/ops/random/random.h"
#include "support/random_graph.h"
#include "support/unfused.h"

namespace cofactor::testing {
namespace {

using ::testing::HasSubstr;
using namespace std::chrono_literals;

class FusedLoops : public DeviceTest {
 protected:
  // Returns whether the host ran none of the loops and branches.
  static bool AgreesInKernels(const GraphFunction& function, const Tensors& inputs,
                              double tolerance = 1e-11,
                              IllConditioned ill_conditioned = IllConditioned::kFails) {
    bool in_kernels = true;
    SessionOptions watched = options();
    watched.on_plan = [&](const PlanSummary& plan) {
      for (const StepSummary& step : plan.steps)
        in_kernels = in_kernels && !step.note.starts_with("run by the host");
    };
    ExpectSameAsUnfused(function, inputs, watched, tolerance, ill_conditioned);
    return in_kernels;
  }

  static Value Int(Value beside, double x) { return beside.builder().Scalar(x, kInt64); }

  // The steps that Collatz's sequence takes to reach 1.
  static Values Collatz(const Values& x) {
    return Loop({}, Greater(x[0], 1), {x[0], Int(x[0], 0)}, [](Value, const Values& carried) {
      const Value n = carried[0];
      const Value next = If(
          Equal(Mod(n, ScalarLike(n, 2)), 0), [&] { return Values{n / 2}; },
          [&] { return Values{3 * n + 1}; })[0];
      return Values{Greater(next, 1), next, carried[1] + 1};
    });
  }

  Random random_{5};
};

// COFACTOR_SEEDS asks for more of them.
TEST_P(FusedLoops, RandomProgramsAndTheirGradientsAgree) {
  const char* const asked = std::getenv("COFACTOR_SEEDS");
  const int seeds = asked != nullptr ? std::stoi(asked) : (on_gpu() ? 8 : 24);
  int in_kernels = 0;
  for (int seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    const auto [program, inputs] = RandomProgram(seed, random_);
    const DType dtype = inputs[0].dtype();
    const double tolerance = 20'000 * EpsilonOf(dtype);
    in_kernels += AgreesInKernels(program, inputs, tolerance, IllConditioned::kIsLeftOut) ? 1 : 0;
    AgreesInKernels(WithGradient(program), inputs, tolerance, IllConditioned::kIsLeftOut);
  }
  EXPECT_GE(in_kernels, seeds / 2);
}

// More steps than one chunk of rows has, and a last tile that is not full.
TEST_P(FusedLoops, SequencesMayLieAnyWay) {
  for (const int batch : {1, 21}) {
    const auto graph = [](const Values& x) {
      const auto backwards = [](Value y) { return Slice(y, 0, -1, INT64_MIN, -1); };
      const Values rows = {MoveAxis(x[0], 1, 0), backwards(Slice(x[1], 0, 3, INT64_MAX, 2)), x[2]};
      const Values y =
          Scan({Sum(x[0], {1}), Int(x[0], 7)}, rows, [](const Values& c, const Values& z) {
            const Value next = c[0] * 0.5 + z[0] * Sum(z[1], {1}, true) - z[2];
            return Values{next, c[1] + 2, next, Less(c[0], 0), c[1], z[1] * z[2]};
          });
      return Values{y[0], y[1], MoveAxis(backwards(y[2]), 0, 1), y[3], backwards(y[4]), y[5]};
    };
    EXPECT_TRUE(AgreesInKernels(
        graph, {Noise({batch, 301, 3}, kFloat64, random_),
                Noise({604, batch, 5}, kFloat64, random_), Noise({301}, kFloat64, random_)}));
  }
}

TEST_P(FusedLoops, CarriedValuesMayChangePlaces) {
  const auto graph = [](const Values& x) {
    return For(x[2], {x[0], x[1], x[0]},
               [](Value, const Values& c) { return Values{c[1], c[2] + c[0], c[0]}; });
  };
  for (const double count : {-1, 0, 1, 7}) {
    EXPECT_TRUE(
        AgreesInKernels(graph, {Make({2}, {1, 2}), Make({2}, {3, 5}), Make({}, {count}, kInt64)}));
  }
}

TEST_P(FusedLoops, EachItemStopsByItself) {
  const auto graph = [](const Values& x) { return Vmap(x, Collatz); };
  const Tensors starts = {Make({11}, {27, 1, 2, 3, 6, 7, 9, 97, 0, 4, 871}, kFloat32)};
  EXPECT_TRUE(AgreesInKernels(graph, starts, 0));
  EXPECT_THAT(Must(RunInOrder(Must(Session::Create(GraphOf(graph, starts), options())), starts))[1],
              Holds({11}, {111, 0, 1, 7, 8, 16, 19, 118, 0, 2, 178}));
}

TEST_P(FusedLoops, TheGradientOfALoopThatEndsOnAConditionIsFusedForOneItem) {
  const auto root = [](const Values& x) {
    const auto is_far = [&](Value y) { return Greater(Abs(y * y - x[0]), 1e-9); };
    return Loop({}, is_far(x[0]), {x[0]}, [&](Value, const Values& c) {
      const Value next = (c[0] + x[0] / c[0]) / 2;
      return Values{is_far(next), next};
    });
  };
  const auto slope = [&](const Values& x) { return Grad(root(x)[0], x); };
  const Tensors square = {Make({}, {1e4})};
  EXPECT_TRUE(AgreesInKernels(slope, square));
  EXPECT_THAT(Must(RunInOrder(Must(Session::Create(GraphOf(slope, square), options())), square))[0],
              Holds({}, {0.005}, 1e-7));
}

TEST_P(FusedLoops, ALoopDrawsInItsKernelWhatTheHostWould) {
  const auto walk = [](const Values& x) {
    return For(Int(x[0], 3), x, [](Value, const Values& outer) {
      return For(Int(outer[0], 20), outer, [](Value, const Values& c) {
        return Values{c[0] * 0.9 + RandomNormal(ShapeOf(c[0]), c[0].dtype())};
      });
    });
  };
  for (const DType dtype : {kFloat32, kFloat64}) {
    GraphBuilder builder;
    builder.Output("y", walk({builder.Input("x", {dtype, Dims{"batch", 3}})})[0]);
    const Graph graph = Must(std::move(builder).Build());
    SessionOptions seeded = options();
    seeded.seed = 1;
    int plans = 0;
    seeded.on_plan = [&](const PlanSummary&) { ++plans; };
    const Tensors start = {Noise({37, 3}, dtype, random_)};
    const Tensor found = Must(RunInOrder(Must(Session::Create(graph, seeded)), start))[0];
    const Tensor wanted =
        Must(RunInOrder(Must(Session::Create(graph, {.fuse = false, .seed = 1})), start))[0];
    EXPECT_THAT(found, Holds({37, 3}, Elements(wanted), 1000 * EpsilonOf(dtype)));
    EXPECT_EQ(plans, 1);
  }
}

TEST_P(FusedLoops, AnIntegerTooLargeForAFloatStaysExact) {
  const auto graph = [](const Values& x) {
    return For(Int(x[0], 30), {x[0], x[1]},
               [](Value, const Values& c) { return Values{c[0] * 0.5, c[1] * 3 + 1}; });
  };
  const Tensors inputs = {Make({}, {1}, kFloat32), Make({}, {0}, kInt64)};
  EXPECT_THAT(Must(RunInOrder(Must(Session::Create(GraphOf(graph, inputs), options())), inputs))[1],
              Holds({}, {102'945'566'047'324}, 0));
}

TEST_P(FusedLoops, AFailureNamesItsNodeMatrixAndIteration) {
  const auto graph = [](const Values& x) {
    const Value always = x[0].builder().Scalar(1, kBool);
    return Loop({}, always, {x[0]}, [&](Value, const Values& c) {
      const GraphBuilder::Scope scope(x[0].builder(), "gain");
      return Values{always, c[0] - 1 + Inverse(c[0]) * 0};
    });
  };
  const Tensors a = {Make({3, 1, 1}, {-1, 4, 9})};
  EXPECT_THAT(ErrorOf(RunInOrder(Must(Session::Create(GraphOf(graph, a), options())), a)),
              HasSubstr("iteration 4: Inverse \"gain\": matrix [1] is singular"));
}

TEST_P(FusedLoops, AnItemOnTheOtherSideFailsNoCheck) {
  const auto graph = [](const Values& x) {
    return Vmap(x, [](const Values& a) {
      return If(Equal(Sum(a[0]), 0), [&] { return a; }, [&] { return Values{Inverse(a[0])}; });
    });
  };
  EXPECT_TRUE(AgreesInKernels(graph, {Make({3, 1, 1}, {2, 0, 4})}));
}

// Only the last item never ends, so the calling thread is left waiting for another.
TEST_P(FusedLoops, ATimeLimitStopsAnEndlessLoop) {
  const auto graph = [](const Values& x) {
    return Vmap(x, [](const Values& start) {
      return Loop({}, Less(start[0], 1e5), start,
                  [](Value, const Values& c) { return Values{Less(c[0] + 1, 1e5), c[0] + 1}; });
    });
  };
  std::vector<double> starts(4096, 99'990);
  const Session session = Must(Session::Create(GraphOf(graph, {Make({4096}, starts)}), options()));
  EXPECT_THAT(Elements(Must(RunInOrder(session, {Make({4096}, starts)}))[0]), ::testing::Each(1e5));
  starts.back() = -INFINITY;
  const CancellationScope limit(50ms);
  EXPECT_THAT(ErrorOf(RunInOrder(session, {Make({4096}, starts)})), HasSubstr("time limit"));
}

TEST_P(FusedLoops, TheGradientOfASharedParameterIsSummedAfterTheLoop) {
  const auto graph = [](const Values& x) {
    return Scan({x[0], x[3]}, {x[4]}, [&](const Values& c, const Values& z) {
      const Value p = MatMul(MatMul(x[1], c[0]), MatrixTranspose(x[1])) + Exp(x[2]) * 0.1;
      return Values{Tanh(p), Tanh(MatMul(c[1], x[1]) + z[0] * x[2] + Sum(p, {1}))};
    });
  };
  EXPECT_TRUE(AgreesInKernels(
      WithGradient(graph), {Noise({19, 2, 2}, kFloat64, random_), Noise({2, 2}, kFloat64, random_),
                            Noise({2}, kFloat64, random_), Noise({19, 2}, kFloat64, random_),
                            Noise({6, 19, 2}, kFloat64, random_)}));
}

TEST_P(FusedLoops, EighSvdAndMatrixExpStayInsideTheirRegion) {
  const auto graph = [](const Values& x) {
    const Value a = MatrixExp(x[0] * 4);
    const auto [values, vectors] = Eigh(MatMul(a, MatrixTranspose(a)));
    return Values{Svd(vectors * Unsqueeze(Log(values), {-1})).s};
  };
  const Tensors a = {RandomBatch(70, 3, kFloat64, random_)};
  EXPECT_THAT(ExpectSameAsUnfused(graph, a, options(), 1e-8),
              ::testing::ElementsAre(HasSubstr("fused nodes")));
}

COFACTOR_TEST_ON(FusedLoops, ::testing::ValuesIn(AllFusedTargets()));

}  // namespace
}  // namespace cofactor::testing
