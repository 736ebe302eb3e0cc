#include "support/unfused.h"

namespace cofactor::testing {

Labels ExpectSameAsUnfused(const GraphFunction& function, const Tensors& inputs,
                           SessionOptions options, double tolerance) {
  const Graph graph = Must(GraphOf(function, inputs));
  const auto run = [&](const SessionOptions& with) {
    return Must(RunInOrder(Must(Session::Create(graph, with)), inputs));
  };
  Labels labels;
  options.on_step = [&](const auto& step) { labels.emplace_back(step.label); };
  const Tensors expected = run({.on_failure = options.on_failure, .node_by_node = true});
  for (size_t i = 0; const Tensor& found : run(options)) {
    EXPECT_THAT(found, Holds(expected[i].shape(), Elements(expected[i]), tolerance))
        << "output " << i;
    ++i;
  }
  return labels;
}

GraphFunction WithGradient(const GraphFunction& function) {
  return [function](const Values& x) {
    Values outputs = function(x);
    const Values gradients = Grad(Sum(Real(outputs[0] * outputs[0])) + Sum(Real(outputs[1])), x);
    outputs.insert(outputs.end(), gradients.begin(), gradients.end());
    return outputs;
  };
}

}  // namespace cofactor::testing
