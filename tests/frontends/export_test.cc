#include <unistd.h>

#include "support/rule_cases.h"

namespace cofactor::testing {
namespace {

absl::StatusOr<Graph> SavedAndLoaded(const absl::StatusOr<Graph>& graph) {
  const std::string path =
      absl::StrCat(::testing::TempDir(), "cofactor-export-", getpid(), ".onnx");
  COFACTOR_RETURN_IF_ERROR(SaveOnnx(graph, path));
  auto loaded = LoadOnnx(path);
  std::filesystem::remove(path);
  return loaded;
}

TEST(Export, EveryRulesGradientGivesTheSameAfterSavingAndLoading) {
  for (const RuleCase& rule_case : RuleCases()) {
    for (const bool named_dims : {false, true}) {
      SCOPED_TRACE(rule_case.op);
      const Graph forward = Must(rule_case.Build(named_dims));
      NamedTensors inputs = rule_case.Inputs();
      for (const auto& [name, output] : Must(Must(Session::Create(forward)).Run(inputs))) {
        if (IsDifferentiable(output.dtype())) inputs[name + "_grad"] = output;
      }
      const Graph gradient = Must(GradientGraph(forward));
      const NamedTensors found = Must(Must(Session::Create(SavedAndLoaded(gradient))).Run(inputs));
      for (const auto& [name, expected] : Must(Must(Session::Create(gradient)).Run(inputs))) {
        EXPECT_THAT(found.at(name), Holds(expected.shape(), Elements(expected))) << name;
      }
    }
  }
}

TEST(Export, KeepsCheckWhetherOrNotInfoIsUsed) {
  for (const bool check : {false, true}) {
    for (const int outputs : {1, 2}) {
      const auto invert = [&](const Values& x) {
        const Values all = ApplyAll("Inverse", x, {}, check);
        return Values(all.begin(), all.begin() + outputs);
      };
      EXPECT_EQ(Must(SavedAndLoaded(GraphOf(invert, {Make({1, 1}, {0})}))).nodes.at(0).check,
                check);
    }
  }
}

TEST(Export, KeepsNamesThatCollideOrRepeatAValue) {
  GraphBuilder g;
  const Value x = g.Input("t", {kFloat64, Dims{}}, Tensor::Scalar(2.0));
  const Value y = x * g.Constant(Tensor::Scalar(3.0), "y") + 1;
  g.Output("y", y);
  g.Output("t_1", y);
  g.Output("t", x);
  NamedTensors outputs = Must(Must(Session::Create(SavedAndLoaded(g.Build()))).Run({}));
  EXPECT_THAT(outputs["y"], Holds({}, {7}));
  EXPECT_THAT(outputs["t_1"], Holds({}, {7}));
  EXPECT_THAT(outputs["t"], Holds({}, {2}));
}

}  // namespace
}  // namespace cofactor::testing
