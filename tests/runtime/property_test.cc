// Properties of random graphs. RC_PARAMS="seed=1 max_success=1000" tries others.
#include <rapidcheck.h>

#include "cofactor/runtime/graph/rewrite.h"
#include "support/item_by_item.h"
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

// So that no derivative is only rounding, as that of Q·Qᴴ is.
Graph PlusFirstInput(const Graph& graph, const NamedTensors& inputs) {
  const auto sums = [&](const Values& x) {
    Values y = Inline(x[0].builder(), graph, x);
    for (Value& output : y) output = output + x[0];
    return y;
  };
  return Must(GraphOf(sums, {inputs.at("x0"), inputs.at("x1")}));
}

// The gradient check has compared forward mode with the gradient.
TEST_P(Property, VmapAgreesWithALoopBeforeOrAfterADerivative) {
  ForRandomGraphs([&](const Graph& given, const NamedTensors& inputs) {
    const Graph graph = PlusFirstInput(given, inputs);
    Random random(1);
    std::vector<NamedTensors> items(3);
    for (NamedTensors& item : items) {
      for (const auto& [name, x] : inputs) {
        item[name] = Must(
            RandomBatch(static_cast<int>(x.size() / 9), 3, x.dtype(), random).Reshaped(x.shape()));
        item[name + "_tangent"] = Noise(x.shape(), x.dtype(), random);
      }
    }
    const std::vector<std::string> shared = {"x1", "x1_tangent"};
    const auto agree = [&](const absl::StatusOr<Graph>& batched, const auto& names) {
      const auto result = Agree(RunOnce(batched, BatchOfItems(items, names), options()),
                                RunItemByItem(JvpGraph(graph), items, names), 1e-9);
      RC_LOG() << result.message();
      return static_cast<bool>(result);
    };
    RC_ASSERT(agree(VmapGraph(JvpGraph(graph)), std::vector<std::string>()));
    RC_ASSERT(agree(JvpGraph(VmapGraph(graph, {.shared = {"x1"}})), shared));
  });
}

TEST_P(Property, AHessianIsTheSameInBothModesAndAfterSaving) {
  ForRandomGraphs([&](const Graph& graph, const NamedTensors& inputs) {
    GraphBuilder g;
    const Value t = g.Input("t", kFloat64, {2});
    Values x;
    for (const auto& [name, given] : inputs) {
      const Value scale = Gather(t, g.Scalar(name == "x0" ? 0 : 1, kInt64));
      x.push_back(g.Constant(given) * Cast(scale, given.dtype()));
    }
    g.Output("y", Sum(Inline(g, graph, x)[0]) + Cast(Sum(t * t), x[0].dtype()));
    const Graph scalar = Must(g.Build());
    const NamedTensors at = {{"t", Make({2}, {1, 1})}};
    const auto hessian = [&](JacobianMode mode) { return HessianGraph(scalar, {.mode = mode}); };
    const auto saved = ParseOnnx(Must(SerializeOnnx(hessian(JacobianMode::kReverse))));
    const auto result = Agree(RunOnce(saved, at, options()),
                              RunOnce(hessian(JacobianMode::kForward), at, options()), 1e-8);
    RC_LOG() << result.message();
    RC_ASSERT(static_cast<bool>(result));
  });
}

COFACTOR_TEST_ON_DEVICES(Property);

}  // namespace
}  // namespace cofactor::testing
