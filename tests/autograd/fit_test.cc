#include "support/device_test.h"

namespace cofactor::testing {
namespace {

using ::testing::HasSubstr;

// The graph of a loss of one weight, "w".
absl::StatusOr<Graph> LossOf(const std::function<Value(Value)>& loss, const Tensor& start) {
  GraphBuilder g;
  g.Output("loss", loss(g.Constant(start, "w")));
  return g.Build();
}

Value Rosenbrock(Value w) {
  const Value head = Slice(w, 0, 0, -1);
  const Value valley = Slice(w, 0, 1, INT64_MAX) - head * head;
  return 100 * valley * valley + (1 - head) * (1 - head);
}

class Training : public DeviceTest {
 protected:
  static absl::StatusOr<FitResult> Minimise(const std::function<Value(Value)>& loss,
                                            const Tensor& start, FitOptions with) {
    with.loss = "loss";
    with.wrt = {"w"};
    with.session = options();
    return Fit(LossOf(loss, start), {}, with);
  }

  static Tensor Weight(const FitResult& result, const std::string& name = "w") {
    EXPECT_EQ(result.weights.at(name).device().is_cpu(), !on_gpu());
    return Must(result.weights.at(name).To({}));
  }
};

TEST_P(Training, SgdFollowsItsRecurrence) {
  std::vector<double> losses;
  const FitResult result =
      Must(Minimise([](Value w) { return w * w; }, Make({1}, {1}),
                    {.optimizer = Optimizer::kSgd,
                     .steps = 3,
                     .learning_rate = 0.1,
                     .momentum = 0.5,
                     .on_step = [&](int64_t, double loss) { losses.push_back(loss); }}));
  // The velocities are 2, 1 + 1.6 and 1.3 + 1.08.
  EXPECT_THAT(Weight(result), Holds({1}, {0.302}));
  EXPECT_THAT(Make({3}, losses), Holds({3}, {0.8 * 0.8, 0.54 * 0.54, 0.302 * 0.302}));
  EXPECT_EQ(result.initial_loss, 1);
  EXPECT_EQ(result.loss, losses.back());
}

TEST_P(Training, AdamFollowsItsRecurrence) {
  double w = 3;
  double mean = 0;
  double square = 0;
  for (int t = 1; t <= 20; ++t) {
    const double gradient = std::sinh(w);
    mean = std::lerp(mean, gradient, 0.1);
    square = std::lerp(square, gradient * gradient, 0.001);
    w -=
        0.2 * mean / (1 - std::pow(0.9, t)) / (std::sqrt(square / (1 - std::pow(0.999, t))) + 1e-8);
  }
  const auto result = Minimise(Cosh, Make({}, {3}), {.steps = 20, .learning_rate = 0.2});
  EXPECT_THAT(Weight(Must(result)), Holds({}, {w}, 1e-12));
}

TEST_P(Training, LbfgsCrossesRosenbrocksValleyAndStops) {
  const FitResult result = Must(Minimise(Rosenbrock, Make({6}, {-1.2, 1, -1.2, 1, -1.2, 1}),
                                         {.optimizer = Optimizer::kLbfgs}));
  EXPECT_THAT(Weight(result), Holds({6}, {1, 1, 1, 1, 1, 1}, 1e-8));
  EXPECT_LT(result.steps, 120);  // steepest descent needs thousands
}

TEST_P(Training, LbfgsStepsBackFromAMatrixThatIsNotPositive) {
  // w·100 − log w is least at 0.01, and the first trial is at −0.5.
  const auto loss = [](Value w) { return w * 100 - 2 * Log(Cholesky(w)); };
  const auto result = Minimise(loss, Make({1, 1}, {0.5}), {.optimizer = Optimizer::kLbfgs});
  EXPECT_THAT(Weight(Must(result)), Holds({1, 1}, {0.01}, 1e-6));
}

TEST_P(Training, LbfgsStaysAtAMinimum) {
  const FitResult result = Must(Minimise(Cosh, Make({}, {0}), {.optimizer = Optimizer::kLbfgs}));
  EXPECT_THAT(Weight(result), Holds({}, {0}));
  EXPECT_EQ(result.steps, 0);
}

TEST_P(Training, WeightsAndInputsOfSeveralTypesAreTrainedTogether) {
  GraphBuilder g;
  const Value half = g.Constant(Make({2}, {0, 0}, kFloat16), "half");
  const Value z = g.Input("z", kComplex64, {"n"});
  const Value target = g.Input("target", kComplex64, {"n"});
  const Value miss = Cast(half, kFloat32) - g.Constant(Make({2}, {1.5, -2}, kFloat32), "fixed");
  g.Output("loss", Sum(miss * miss) + Sum(Real((z - target) * Conj(z - target))));
  const NamedTensors inputs = {{"z", MakeComplex({1}, {{0, 0}}, kComplex64)},
                               {"target", MakeComplex({1}, {{3, -4}}, kComplex64)}};
  for (const Optimizer optimizer : {Optimizer::kSgd, Optimizer::kAdam, Optimizer::kLbfgs}) {
    const FitResult result = Must(Fit(g.Build(), inputs,
                                      {.loss = "loss",
                                       .wrt = {"z", "half"},
                                       .optimizer = optimizer,
                                       .steps = 300,
                                       .learning_rate = 0.2,
                                       .session = options()}));
    EXPECT_EQ(Weight(result, "half").dtype(), kFloat16);
    EXPECT_THAT(Weight(result, "half"), Holds({2}, {1.5, -2}, 2e-3));
    EXPECT_THAT(Weight(result, "z"), Holds({1}, {3, -4}, 2e-3));
  }
  EXPECT_THAT(inputs.at("z"), Holds({1}, {0, 0}));
}

TEST_P(Training, ALossOrGradientThatIsNotFiniteIsAnError) {
  EXPECT_EQ(
      ErrorOf(Minimise(Cosh, Make({}, {5}), {.optimizer = Optimizer::kSgd, .learning_rate = 100})),
      "step 1: the loss is inf: try a lower learning rate");
  EXPECT_EQ(ErrorOf(Minimise([](Value w) { return Sqrt(w); }, Make({}, {0}), {})),
            "the loss is 0, but its gradient is not finite with the initial weights");
}

TEST_P(Training, StopGradientHoldsAFactorConstant) {
  const auto gradient = [](const Values& x) {
    return Values{Grad(x[0] * StopGradient(x[0]), x[0])};
  };
  EXPECT_THAT(Evaluate(gradient, {Make({2}, {3, -5})})[0], Holds({2}, {3, -5}));
}

COFACTOR_TEST_ON_DEVICES(Training);

TEST(Fit, NamesWhatIsWrongWithARequest) {
  GraphBuilder g;
  const Value sum = g.Input("x", kFloat64, {2}) + g.Constant(Make({}, {1}), "w");
  g.Name(sum, "sum");
  g.Output("loss", sum * sum);
  g.Output("count", g.Constant(Tensor::Scalar<int64_t>(1), "one"));
  const auto error = [&](const FitOptions& options, const Shape& shape = {2}) {
    return ErrorOf(Fit(g.Build(), {{"x", Make(shape, {1, 2})}}, options));
  };
  EXPECT_THAT(error({.loss = "cost", .wrt = {"w"}}), HasSubstr("no output \"cost\""));
  EXPECT_THAT(error({.loss = "count", .wrt = {"w"}}), HasSubstr("\"count\" is int64[]"));
  EXPECT_THAT(error({.loss = "loss"}), HasSubstr("no weight is named"));
  EXPECT_THAT(error({.loss = "loss", .wrt = {"sum"}}), HasSubstr("\"sum\" is computed"));
  EXPECT_THAT(error({.loss = "loss", .wrt = {"one"}}), HasSubstr("has no gradient"));
  EXPECT_THAT(error({.loss = "loss", .wrt = {"w", "w"}}), HasSubstr("\"w\" is named twice"));
  EXPECT_THAT(error({.loss = "loss", .wrt = {"w"}, .momentum = 0.5}), HasSubstr("only SGD"));
  EXPECT_THAT(error({.loss = "loss", .wrt = {"w"}}, {1, 2}), HasSubstr("float64[1,2]"));
}

}  // namespace
}  // namespace cofactor::testing
