#include "support/device_test.h"

namespace cofactor::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class GradientCheck : public DeviceTest {
 protected:
  // An operator that computes the inverse, and has this rule if any.
  static void DefineInverse(const std::string& name, const GradientRule& rule) {
    if (Registry::Default().FindOp(name) != nullptr) return;
    const auto same_shape = [](ShapeContext& context) { return context.SetDims(context.dims(0)); };
    const auto lower = [](const Replacement& r) { return Values{Inverse(r.inputs[0])}; };
    ASSERT_TRUE(Registry::Default()
                    .AddOp({.name = name,
                            .domain = "test",
                            .types = kFloatTypes,
                            .inputs = {{"A"}},
                            .shape_rule = same_shape,
                            .lower = lower})
                    .ok());
    ASSERT_TRUE(!rule || AddGradientRule(name, rule).ok());
  }

  // The operator between two that are right.
  static absl::StatusOr<GradientReport> Check(std::string_view op, const Tensor& a,
                                              GradientCheckOptions how = {}) {
    how.session = options();
    return CheckGradient(
        GraphOf([&](const Values& x) { return Values{Apply(op, {x[0] * 2}) * 3}; }, {a}),
        {{"x0", a}}, how);
  }

  static Value InverseGradient(Value yt, Value g) { return -MatMul(MatMul(yt, g), yt); }
};

TEST_P(GradientCheck, RaisesNoFalseAlarmInFloat32OrAtAnyScale) {
  for (const Tensor& a :
       {Make({2, 2}, {4, 2, 2, 5}, kFloat32), Make({2, 2}, {4e-6, 2e-6, 2e-6, 5e-6}),
        Make({2, 2}, {4e20, 2e20, 2e20, 5e20}), Make({2, 2}, {1, 0, 0, 1e-5})}) {
    const GradientReport report = Must(Check("Inverse", a, {.order = 2}));
    EXPECT_TRUE(report.passed()) << report.ToString();
    EXPECT_EQ(report.compared, 4 + 8 + 2);
    EXPECT_EQ(report.inconclusive, 0) << report.ToString();
  }
}

TEST_P(GradientCheck, NamesTheNodeWhoseRuleIsOffByOnePercentOrLacksATranspose) {
  DefineInverse("OnePercentOff", [](const RuleContext& c) {
    return Values{InverseGradient(MatrixTranspose(c.outputs[0]), c.cotangents[0]) * 1.01};
  });
  DefineInverse("NoTranspose", [](const RuleContext& c) {
    return Values{InverseGradient(c.outputs[0], c.cotangents[0])};
  });
  for (const std::string op : {"OnePercentOff", "NoTranspose"}) {
    for (const double scale : {1.0, 1e-6, 1e6}) {
      for (const int max_elements : {128, 0}) {
        const GradientReport report =
            Must(Check(op, Make({2, 2}, {4 * scale, scale, 2 * scale, 5 * scale}),
                       {.max_elements = max_elements}));
        EXPECT_FALSE(report.passed()) << report.ToString();
        EXPECT_EQ(report.faulty_node, op + " \"n\"");
      }
    }
  }
  const GradientComparison worst = Must(Check("OnePercentOff", Make({1, 1}, {4}))).worst;
  EXPECT_EQ(worst.value + worst.where, "x0[0,0]");
  EXPECT_NEAR(worst.analytic / worst.numeric, 1.01, 1e-8);
}

// The rule is right, but is built from an operator whose own rule is not.
TEST_P(GradientCheck, SecondOrderFindsWhatFirstOrderCannot) {
  DefineInverse("Frozen", [](const RuleContext&) { return Values(); });
  DefineInverse("BuiltOnFrozen", [](const RuleContext& c) {
    return Values{InverseGradient(MatrixTranspose(Apply("Frozen", c.inputs)), c.cotangents[0])};
  });
  EXPECT_TRUE(Must(Check("BuiltOnFrozen", Make({1, 1}, {1}))).passed());
  const GradientReport second = Must(Check("BuiltOnFrozen", Make({1, 1}, {1}), {.order = 2}));
  EXPECT_FALSE(second.passed());
  EXPECT_EQ(second.worst.order, 2);
}

TEST_P(GradientCheck, ASingularPointIsAnErrorAndNotAPass) {
  const Tensor a = Make({2, 2}, {2, 6, 1, 3});
  EXPECT_THAT(ErrorOf(Check("Inverse", a)), HasSubstr("\"y0\" is not finite"));
  EXPECT_THAT(
      ErrorOf(CheckGradient(GraphOf([](const Values& x) { return Values{Inverse(x[0])}; }, {a}),
                            {{"x0", a}})),
      HasSubstr("is singular"));
}

TEST_P(GradientCheck, MissingRulesAreAllNamedAndWrongShapesCaught) {
  DefineInverse("RulelessA", {});
  DefineInverse("RulelessB", {});
  DefineInverse("WrongShape", [](const RuleContext& c) { return Values{Sum(c.cotangents[0])}; });
  const auto both = [](const Values& x) {
    return Values{Grad(Apply("RulelessB", {Apply("RulelessA", x)}), x[0])};
  };
  EXPECT_THAT(ErrorOf(GraphOf(both, {Make({1, 1}, {1})})),
              AllOf(HasSubstr("no gradient rule"), HasSubstr("RulelessA \"n\""),
                    HasSubstr("RulelessB \"n\"")));
  EXPECT_THAT(ErrorOf(Check("WrongShape", Make({1, 1}, {1}))),
              HasSubstr("the rule of WrongShape \"n\" is float64[]"));
}

COFACTOR_TEST_ON_DEVICES(GradientCheck);

}  // namespace
}  // namespace cofactor::testing
