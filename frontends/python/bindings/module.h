// The parts of the extension module cofactor._core, whose interface is in _core.pyi.
#pragma once

#include <nanobind/nanobind.h>

namespace cofactor::python {

namespace nb = nanobind;

void BindErrors(nb::module_& module);
void BindTensor(nb::module_& module);
void BindGraph(nb::module_& module);
void BindSolvers(nb::module_& module);
void BindSession(nb::module_& module);
void BindNumpy(nb::module_& module);
void BindTorch(nb::module_& module);
void BindTracing(nb::module_& module);
void BindXla(nb::module_& module);

}  // namespace cofactor::python
