#include "support/rule_cases.h"

namespace cofactor::testing {
namespace {

class Rules : public DeviceTest {};

// So a new rule cannot go unchecked: give it a case in support/rule_cases.cc.
TEST_P(Rules, EveryRuleAgreesWithFiniteDifferencesToSecondOrder) {
  const std::vector<RuleCase> cases = RuleCases();
  for (const OpDef* op : Registry::Default().ops()) {
    if (FindGradientRule(op->name) == nullptr || op->domain == "test") continue;
    EXPECT_GT(std::ranges::count(cases, op->name, &RuleCase::op), 0)
        << op->name << " has a rule but no case";
    for (size_t i = 0; i < cases.size(); ++i) {
      for (const bool named_dims :
           cases[i].op == op->name ? std::vector{false, true} : std::vector<bool>()) {
        SCOPED_TRACE(absl::StrCat(op->name, ", case ", i, ", ", NameOf(cases[i].dtype),
                                  named_dims ? ", named dimensions" : ""));
        const Graph graph = Must(cases[i].Build(named_dims));
        EXPECT_GT(std::ranges::count(graph.nodes, op, &Node::op), 0);
        const auto report =
            CheckGradient(graph, cases[i].Inputs(), {.order = 2, .session = options()});
        EXPECT_TRUE(report.ok() && report->passed() && report->compared > 0 &&
                    report->inconclusive == 0)
            << (report.ok() ? report->ToString() : ErrorOf(report));
      }
    }
  }
}

COFACTOR_TEST_ON_DEVICES(Rules);

TEST(Gradient, OnlyTheseOperatorsOnFloatsHaveNoRule) {
  std::vector<std::string> without;
  for (const OpDef* op : Registry::Default().ops()) {
    const bool gives_floats =
        op->types.Has(kFloat32) && std::ranges::count(op->outputs, kNoType, &OutputDef::dtype) > 0;
    if (gives_floats && FindGradientRule(op->name) == nullptr && op->domain != "test")
      without.push_back(op->name);
  }
  // Only a session makes the last three, after any gradient has been taken.
  EXPECT_THAT(without, ::testing::ElementsAre("BitCast", "ConvRelu", "SumPool", "UniformOfWords"));
}

TEST(Gradient, AWeightOrAnUnusedInputHasOne) {
  GraphBuilder g;
  g.Input("unused", kFloat64, {"n"});
  g.Output("y", Inverse(g.Constant(Make({1, 1}, {2}), "w")));
  const Session session = Must(Session::Create(GradientGraph(g.Build(), {.wrt = {"w", "unused"}})));
  NamedTensors outputs =
      Must(session.Run({{"unused", Make({2}, {1, 1})}, {"y_grad", Make({1, 1}, {3})}}));
  EXPECT_THAT(outputs["w_grad"], Holds({1, 1}, {-0.75}));
  EXPECT_THAT(outputs["unused_grad"], Holds({2}, {0, 0}));
}

}  // namespace
}  // namespace cofactor::testing
