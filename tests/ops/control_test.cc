#include <set>

#include "support/device_test.h"

namespace cofactor::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class ControlFlowOps : public DeviceTest {};

TEST_P(ControlFlowOps, OnlyTheBranchThatIsTakenRuns) {
  const auto guarded = [](const Values& x) {
    return If(
        Equal(Det(x[0]), 0), [&] { return Values{Sum(x[0])}; },
        [&] { return Values{Inverse(x[0])}; });
  };
  EXPECT_THAT(Evaluate(guarded, {Make({1, 1}, {0})})[0], Holds({}, {0}));
  EXPECT_THAT(Evaluate(guarded, {Make({1, 1}, {4})})[0], Holds({1, 1}, {0.25}));
}

TEST_P(ControlFlowOps, ABranchOnTheShapeFollowsEachRunAndKeepsTheChecksBeforeIt) {
  GraphBuilder g;
  const Value x = g.Input("x", kFloat64, {"n", 1, 1});
  Inverse(x);
  g.Output(
      "y",
      If(Equal(SizeAlong(x, 0), 1), [&] { return Values{-x}; }, [&] { return Values{x + x}; })[0]);
  const Session session = Must(Session::Create(g.Build(), options()));
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(Must(RunInOrder(session, {Make({1, 1, 1}, {3})}))[0], Holds({1, 1, 1}, {-3}));
    EXPECT_THAT(Must(RunInOrder(session, {Make({2, 1, 1}, {3, 4})}))[0], Holds({2, 1, 1}, {6, 8}));
  }
  EXPECT_THAT(ErrorOf(RunInOrder(session, {Make({1, 1, 1}, {0})})), HasSubstr("singular"));
}

TEST_P(ControlFlowOps, OutputsShareNoMemoryWithInputsWeightsOrEachOther) {
  const Tensor x = Must(Make({2}, {1, 2}).To(Must(Device::Parse(options().device))));
  for (const bool from_weight : {false, true}) {
    GraphBuilder g;
    const Value count = g.Input("count", kInt64, {});
    const Value input = g.Input("x", kFloat64, {2});
    const Value start = from_weight ? g.Constant(Make({2}, {1, 2})) : input;
    const Values ends = For(count, {start, start}, [](Value, const Values& y) { return y; });
    g.Output("first", ends[0]);
    g.Output("second", ends[1]);
    const Session session = Must(Session::Create(g.Build(), options()));
    std::set<const void*> places = {x.data()};
    std::vector<Tensor> kept;
    for (const int64_t iterations : {0, 0, 2, 2}) {
      for (const auto& [name, y] :
           Must(session.Run({{"count", Tensor::Scalar(iterations)}, {"x", x}}))) {
        EXPECT_THAT(Must(y.To({})), Holds({2}, {1, 2}));
        EXPECT_TRUE(places.insert(kept.emplace_back(y).data()).second) << name;
      }
    }
  }
}

TEST_P(ControlFlowOps, ACarriedValueMayGrowUntilItsDataSayStop) {
  const auto powers = [](const Values& x) {
    return Loop({}, {}, {x[0]}, [&](Value i, const Values& carried) {
      const Value next = Slice(carried[0], 0, -1, INT64_MAX) * x[0];
      return Values{Less(next, 20), Concat({carried[0], next}, 0), i};
    });
  };
  EXPECT_THAT(Evaluate(powers, {Make({1}, {3})}),
              ElementsAre(Holds({3}, {3, 9, 27}), Holds({2}, {0, 1})));
  const auto gradient = [&](const Values& x) { return Values{Grad(powers(x)[0], x[0])}; };
  EXPECT_THAT(ErrorOf(Try(gradient, {Make({1}, {3})})),
              HasSubstr("gradient of Loop \"n\": a value that is kept for each iteration is [1] in "
                        "the first, but [2] in iteration 1"));
}

TEST_P(ControlFlowOps, OneSessionScansAnyLengthAndBatch) {
  GraphBuilder g;
  const Value x = g.Input("x", kFloat64, {"time", "batch"});
  const Values sums = Scan({Sum(x, {0}) * 0}, {x}, [](const Values& total, const Values& item) {
    return Values(2, total[0] + item[0]);
  });
  EXPECT_EQ(ToString(sums[1].info().type), "float64[time,batch]");
  g.Output("sums", sums[1]);
  g.Output("gradient", Grad(sums[1], x));
  const Session session = Must(Session::Create(g.Build(), options()));
  EXPECT_THAT(Must(RunInOrder(session, {Make({3, 1}, {1, 2, 4})})),
              ElementsAre(Holds({3, 1}, {1, 3, 7}), Holds({3, 1}, {3, 2, 1})));
  for (const Shape& shape : {Shape{0, 2}, Shape{2, 0}})
    EXPECT_THAT(Must(RunInOrder(session, {Make(shape, {})})), ::testing::Each(Holds(shape, {})));
}

TEST_P(ControlFlowOps, AFailureNamesTheIterationEvenIfNoResultIsUsed) {
  const auto invert_each = [](const Values& x) {
    Scan({}, {x[0]}, [](const Values&, const Values& item) { return Values{Inverse(item[0])}; });
    return x;
  };
  const Tensor a = Make({2, 1, 1}, {1, 0});
  EXPECT_EQ(ErrorOf(Try(invert_each, {a})),
            "Scan \"n\": iteration 1: Inverse \"n\": the matrix is singular: U(1,1) is zero");
  SessionOptions lenient = options();
  lenient.on_failure = OnFailure::kNan;
  EXPECT_EQ(ErrorOf(Try(invert_each, {a}, lenient)), "no error");
}

TEST_P(ControlFlowOps, AWeightInsideABodyHasAGradient) {
  GraphBuilder g;
  g.Output("y", For(g.Scalar(3, kInt64), {g.Constant(Make({1}, {1}))}, [&](Value, const Values& y) {
             return Values{y[0] * g.Constant(Make({1}, {2}), "w")};
           })[0]);
  const Session session =
      Must(Session::Create(GradientGraph(g.Build(), {.wrt = {"w"}}), options()));
  EXPECT_THAT(Must(session.Run({{"y_grad", Make({1}, {1})}}))["w_grad"], Holds({1}, {12}));
}

TEST_P(ControlFlowOps, MistakesAreErrors) {
  COFACTOR_SKIP_IF_FUSED("no graph is valid");
  const Tensor x = Make({2}, {1, 2});
  const auto two_types = [](const Values& v) {
    return If(Less(Sum(v[0]), 0), [&] { return v; }, [&] { return Values{Cast(v[0], kInt32)}; });
  };
  EXPECT_THAT(ErrorOf(Try(two_types, {x})),
              HasSubstr("output 0 is float64 in one branch, and int32 in the other"));
  const auto long_condition = [](const Values& v) {
    return If(Less(v[0], 0), [&] { return v; }, [&] { return v; });
  };
  EXPECT_THAT(ErrorOf(Try(long_condition, {x})),
              HasSubstr("the condition is bool[2], but must be one bool"));
  const auto escapes = [](const Values& v) {
    Value inner;
    Scan({}, v, [&](const Values&, const Values& item) { return Values{inner = -item[0]}; });
    return Values{inner};
  };
  EXPECT_THAT(ErrorOf(Try(escapes, {x})), HasSubstr("a value of a subgraph was used outside it"));
}

COFACTOR_TEST_ON_DEVICES(ControlFlowOps);

}  // namespace
}  // namespace cofactor::testing
