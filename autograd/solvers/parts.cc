#include "cofactor/autograd/solvers/parts.h"

namespace cofactor::solvers {

Value WithGradient(Value y, const Values& xs,
                   const std::function<Values(Value y, Value cotangent)>& pull_back) {
  if (!y || xs.empty() || !y.builder().status().ok()) return y;
  // The rule replaces these two, so nothing else may read them.
  y = Identity(StopGradient(y));
  const Value cotangent = ZerosLike(y);
  const bool can_be_built = y.builder().Try([&] { pull_back(y, cotangent); }).ok();
  const Values gradients = can_be_built ? pull_back(y, cotangent) : Values(xs.size());
  Values inputs = {y, cotangent};
  for (size_t i = 0; i < xs.size(); ++i) inputs.insert(inputs.end(), {xs[i], gradients[i]});
  return Apply("CustomGradient", inputs);
}

Value FailUnless(Value x, Value holds, const Values& inputs, std::string function,
                 std::string why) {
  if (!x) return x;
  Value pivot = Cast(holds, RealTypeOf(x.dtype()));
  for (const Value input : inputs) pivot = pivot + Largest(input) * 0;
  const GraphBuilder::Scope scope(x.builder(), std::move(why), std::move(function));
  return x * Cast(Inverse(StopGradient(pivot)), x.dtype());
}

Value Matrices(Value a, Value rows, Value columns, std::string message) {
  if (!a) return a;
  if (!IsDifferentiable(a.dtype()) || a.rank() < 2)
    return a.builder().Fail(Invalid(message, ", but got ", ToString(a.info().type)));
  if (rows) a = RequireEqual(a, ShapeOf(a, -2), Concat({rows, columns}, 0), std::move(message));
  return Cast(a, ComputedTypeOf(a.dtype()));
}

}  // namespace cofactor::solvers
