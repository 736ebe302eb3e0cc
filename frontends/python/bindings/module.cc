#include "module.h"

#include "cofactor/runtime/tensor/limits.h"

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_core, module) {
  using namespace cofactor::python;
  // PyTorch and CuPy may hold our tensors until after the interpreter has gone.
  nb::set_leak_warnings(false);
  module.attr("__version__") = COFACTOR_VERSION;
  module.def("set_memory_limit", cofactor::SetMemoryLimit, nb::arg("size"),
             "The most bytes that Cofactor's tensors may hold on each device; 0 for what it has.");
  BindErrors(module);
  BindTensor(module);
  BindGraph(module);
  BindSolvers(module);
  BindSession(module);
  BindNumpy(module);
  BindTorch(module);
  BindTracing(module);
  BindXla(module);
}
