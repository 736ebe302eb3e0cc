// Properties of random graphs. RC_PARAMS="seed=1 max_success=1000" tries others.
#include <rapidcheck.h>

#include "support/random_graph.h"

namespace cofactor::testing {
namespace {

class Property : public DeviceTest {
 protected:
  // RapidCheck shrinks a graph that fails to the fewest steps.
  static void ForRandomGraphs(const std::function<void(const Graph&, NamedTensors)>& property) {
    setenv("RC_PARAMS", "seed=7 max_success=40 max_size=10", /*replace=*/0);
    EXPECT_TRUE(rc::check([&] {
      const auto number = rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0U, kKindsOfStep));
      const auto steps = *rc::gen::container<Steps>(rc::gen::pair(number, number)).as("steps");
      const int batch = *rc::gen::element(1, 3, 20).as("batch");
      const DType dtype = *rc::gen::arbitrary<bool>().as("complex") ? kComplex128 : kFloat64;
      Random random(steps.size());
      const Tensors inputs = RandomGraphInputs(batch, dtype, random);
      property(Must(GraphOf(RandomGraph(steps), inputs)), {{"x0", inputs[0]}, {"x1", inputs[1]}});
    }));
  }

  // The outputs of the gradient graph, for cotangents that are the first input.
  static NamedTensors Results(const absl::StatusOr<Graph>& gradient, NamedTensors inputs,
                              const SessionOptions& with = options()) {
    inputs["y0_grad"] = inputs["y1_grad"] = inputs["x0"];
    return Must(Must(Session::Create(gradient, with)).Run(inputs));
  }

  static void AssertAgree(const NamedTensors& found, const NamedTensors& expected) {
    RC_ASSERT(found.size() == size_t{4});
    for (const auto& [name, tensor] : expected) {
      RC_LOG() << name << '\n';
      RC_ASSERT(Holds(tensor.shape(), Elements(tensor), 1e-11).Matches(found.at(name)));
    }
  }
};

TEST_P(Property, PlannedAndGeneralExecutionAgree) {
  SessionOptions general = options();
  general.node_by_node = true;
  ForRandomGraphs([&](const Graph& graph, const NamedTensors& inputs) {
    const Graph gradient = Must(GradientGraph(graph));
    AssertAgree(Results(gradient, inputs), Results(gradient, inputs, general));
  });
}

TEST_P(Property, AGraphSurvivesExportAndImportBeforeOrAfterItsGradient) {
  const auto copied = [](const absl::StatusOr<Graph>& graph) {
    return ParseOnnx(Must(SerializeOnnx(graph)));
  };
  ForRandomGraphs([&](const Graph& graph, const NamedTensors& inputs) {
    const NamedTensors expected = Results(GradientGraph(graph), inputs);
    AssertAgree(Results(GradientGraph(copied(graph)), inputs), expected);
    AssertAgree(Results(copied(GradientGraph(graph)), inputs), expected);
  });
}

TEST_P(Property, TheGradientAgreesWithFiniteDifferences) {
  ForRandomGraphs([&](const Graph& graph, const NamedTensors& inputs) {
    const GradientReport report =
        Must(CheckGradient(graph, inputs, {.max_elements = 4, .session = options()}));
    RC_LOG() << report.ToString();
    RC_ASSERT(report.passed());
    RC_ASSERT(report.compared > report.inconclusive);
  });
}

COFACTOR_TEST_ON_DEVICES(Property);

}  // namespace
}  // namespace cofactor::testing
