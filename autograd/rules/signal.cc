#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {

void AddSignalRules(RuleTable& rules) {
  // The adjoint of the transform is n times its inverse.
  rules["DFT"] = [](const RuleContext& c) -> Gradients {
    const Value g = c.cotangents[0];
    const Value n = Cast(SizeAlong(g, -2), g.dtype());
    return {c.node.Flag("inverse") ? Apply("DFT", {g / n})
                                   : Apply("DFT", {g}, {{"inverse", 1}}) * n};
  };
}

}  // namespace cofactor
