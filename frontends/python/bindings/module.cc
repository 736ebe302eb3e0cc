#include "module.h"

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_core, module) {
  using namespace cofactor::python;
  // PyTorch and CuPy may hold our tensors until after the interpreter has gone.
  nb::set_leak_warnings(false);
  module.attr("__version__") = COFACTOR_VERSION;
  BindErrors(module);
  BindTensor(module);
  BindGraph(module);
  BindSession(module);
  BindTracing(module);
}
