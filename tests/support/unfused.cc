#include "support/unfused.h"

namespace cofactor::testing {
namespace {

Tensors WithLastBitsChanged(Tensors tensors, std::mt19937& random) {
  for (Tensor& x : tensors) {
    std::vector<double> numbers = Elements(x);
    for (double& number : numbers)
      number *= 1 + EpsilonOf(x.dtype()) * (static_cast<int>(random() % 5) - 2);
    const Tensor changed = Make({std::ssize(numbers)}, numbers, RealTypeOf(x.dtype()));
    x = Tensor::Wrap(x.dtype(), x.shape(), changed.memory());
  }
  return tensors;
}

}  // namespace

void ExpectAgreesWithUnfused(const Graph& graph, const Tensors& inputs, const Tensors& found,
                             double tolerance, IllConditioned ill_conditioned,
                             OnFailure on_failure) {
  const Session reference =
      Must(Session::Create(graph, {.on_failure = on_failure, .node_by_node = true}));
  const Tensors expected = Must(RunInOrder(reference, inputs));
  ASSERT_EQ(found.size(), expected.size());
  std::vector<::testing::Matcher<const Tensor&>> each;
  each.reserve(expected.size());
  for (const Tensor& y : expected) each.push_back(Holds(y.shape(), Elements(y), tolerance));
  if (const ::testing::Matcher<const Tensors&> all = ::testing::ElementsAreArray(each);
      ill_conditioned == IllConditioned::kIsLeftOut && !all.Matches(found)) {
    std::mt19937 random(1);
    for (int trial = 0; trial < 64; ++trial) {
      if (!all.Matches(Must(RunInOrder(reference, WithLastBitsChanged(inputs, random))))) return;
    }
  }
  for (size_t i = 0; i < found.size(); ++i) EXPECT_THAT(found[i], each[i]) << "output " << i;
}

Labels ExpectSameAsUnfused(const GraphFunction& function, const Tensors& inputs,
                           SessionOptions options, double tolerance,
                           IllConditioned ill_conditioned) {
  const Graph graph = Must(GraphOf(function, inputs));
  Labels labels;
  options.on_step = [&](const auto& step) { labels.emplace_back(step.label); };
  const Tensors found = Must(RunInOrder(Must(Session::Create(graph, options)), inputs));
  ExpectAgreesWithUnfused(graph, inputs, found, tolerance, ill_conditioned, options.on_failure);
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
