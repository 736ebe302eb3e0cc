#include "cofactor/autograd/stop_gradient.h"

#include "cofactor/ops/register.h"

namespace cofactor {

void DefineStopGradient(Registry& registry) {
  Define(registry, {.name = "StopGradient",
                    .domain = std::string(kLinalgDomain),
                    .types = kInexactTypes,
                    .inputs = {{"X"}},
                    .shape_rule = [](ShapeContext& c) { return c.SetDims(c.dims(0)); },
                    .lower = [](const Replacement& r) { return r.inputs; },
                    .aliases_input = true});
}

}  // namespace cofactor
