#include "cofactor/autograd/stop_gradient.h"
#include "cofactor/ops/register.h"

namespace cofactor {

Registry& Registry::Default() {
  static Registry* const registry = [] {
    auto* built_in = new Registry;
    RegisterOps(*built_in);
    DefineGradientOverrides(*built_in);
    built_in->MarkBuiltIn();
    return built_in;
  }();
  return *registry;
}

}  // namespace cofactor
