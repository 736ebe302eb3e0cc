// Losses, and the operators that differentiate.

#include "cofactor/autograd/gradient.h"
#include "cofactor/frontends/onnx/expansions/expansion.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

// The classes lie along axis 1. The other inputs are the targets and the weights of the classes.
Value NegativeLogLikelihood(const Call& c, Value log_probabilities) {
  const Value target = Cast(c[1], kInt64);
  const Value is_ignored =
      c.Has("ignore_index")
          ? Equal(target, c.node.builder.Constant(Tensor::Scalar(c.Int("ignore_index"))))
          : Cast(ZerosLike(target), kBool);
  // A negative target does not count from the end.
  const Value chosen = Where(is_ignored, 0, Where(Less(target, 0), INFINITY, target));
  const Value scores = RequireEqual(
      log_probabilities, Concat({SizeAlong(c[0], 0), ShapeOf(c[0], 2)}, 0), ShapeOf(target),
      "the targets must have the shape of the input, less its classes");
  const Value picked = Squeeze(GatherElements(scores, Unsqueeze(chosen, {1}), 1), {1});
  const Value weights = Where(is_ignored, 0, c[2] ? Gather(c[2], chosen) : ScalarLike(c[0], 1));
  const Value losses = Where(is_ignored, 0, -picked) * weights;
  if (c.Text("reduction") == "none") return losses;
  return c.Text("reduction") == "sum" ? Sum(losses) : Sum(losses) / Sum(weights);
}

Expanded SoftmaxCrossEntropy(const Call& c) {
  const Value log_probabilities = LogSoftmax(c[0], 1);
  return std::vector{NegativeLogLikelihood(c, log_probabilities),
                     Cast(log_probabilities, c.node.inputs[0].dtype())};
}

// The gradient of y by the values named in `xs`, where these and `zs` equal the node's inputs.
// PrepareModel has added the named values and then y as further inputs.
Expanded Gradient(const Call& c) {
  const size_t wanted = SplitStrings(c.Text("xs")).size();
  const size_t count = wanted + SplitStrings(c.Text("zs")).size();
  if (c.inputs.size() != 2 * count + 1)
    return Invalid("it needs an input for each name in xs and zs");
  std::map<ValueId, Value> substitutes;
  std::vector<Value> independent;
  for (size_t i = 0; i < count; ++i) {
    independent.push_back(Identity(c[i]));
    substitutes[c[count + i].id()] = independent.back();
  }
  independent.resize(wanted);
  return Grad(Substitute({c.inputs.back()}, std::move(substitutes), /*same_shapes=*/false)[0],
              independent);
}

// The inputs are the `count` values to differentiate, then those to differentiate by, and then a
// cotangent for each of the first or a tangent for each of the second.
Expanded Derivative(const Call& c) {
  const bool is_reverse = c.node.op == "Vjp";
  const int64_t count = c.Int("count");
  const int64_t rest = std::ssize(c.inputs) - count;
  const int64_t varied = is_reverse ? rest - count : rest / 2;
  if (count < 0 || varied < 1) return Invalid("count does not fit its inputs");
  const auto first = c.inputs.begin();
  const std::vector<Value> ys(first, first + count);
  const std::vector<Value> xs(first + count, first + count + varied);
  const std::vector<Value> seeds(first + count + varied, c.inputs.end());
  return is_reverse ? Vjp(ys, seeds, xs) : Jvp(ys, xs, seeds);
}

}  // namespace

Expansions TrainingExpansions() {
  const Attributes loss = {{"ignore_index", 0}, {"reduction", "mean|sum|none"}};
  return {
      {"NegativeLogLikelihoodLoss",
       kFloatTypes,
       {2, 3},
       loss,
       [](const Call& c) { return NegativeLogLikelihood(c, c[0]); }},
      {QualifiedName(kTransformDomain, "Vjp"),
       kAllTypes,
       {1, kUnlimited},
       {{"count", 0}},
       Derivative},
      {QualifiedName(kTransformDomain, "Jvp"),
       kAllTypes,
       {1, kUnlimited},
       {{"count", 0}},
       Derivative},
      {"SoftmaxCrossEntropyLoss", kFloatTypes, {2, 3}, loss, SoftmaxCrossEntropy},
      {std::string(kGradientOp),
       kAllTypes,
       {1, kUnlimited},
       {{"xs", ""}, {"y", ""}, {"zs", ""}},
       Gradient,
       {},
       {"xs", "y"}},
  };
}

}  // namespace cofactor
