#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {

namespace {

// The adjoint of a transform is n times its inverse. In a one-sided spectrum each frequency also
// stands for its mirror image, but for 0 and n/2.
Gradients DftRule(const RuleContext& c) {
  const Value g = c.cotangents[0];
  const bool inverse = c.node.Flag("inverse");
  const Value length = SizeAlong(inverse ? g : c.inputs[0], -2);
  const Value n = Cast(length, ComputedTypeOf(g.dtype()));
  const auto scaled = [&](Value x, Value factor) { return x * Cast(factor, g.dtype()); };
  if (!c.node.Flag("onesided")) {
    return {inverse ? Apply("DFT", {scaled(g, 1 / n)})
                    : scaled(Apply("DFT", {g}, {{"inverse", 1}}), n)};
  }
  const Value k = Unsqueeze(Iota(length / 2 + 1), {1});
  const Value is_real = Equal(Mod(2 * k, length), 0);
  const Value mirrors = Where(is_real, 1, ScalarLike(n, 2));
  if (inverse) return {scaled(Apply("DFT", {g}, {{"onesided", 1}}), mirrors / n)};
  return {Apply("DFT", {scaled(g, n / mirrors), Reshape(length, Shape())},
                {{"inverse", 1}, {"onesided", 1}})};
}

}  // namespace

void AddSignalRules(RuleTable& rules) { rules["DFT"] = DftRule; }

}  // namespace cofactor
