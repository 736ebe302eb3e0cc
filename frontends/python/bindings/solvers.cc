// Least squares, and the builder functions of matrix functions and equations.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "call.h"
#include "cofactor/autograd/solvers/least_squares.h"
#include "cofactor/autograd/solvers/matrix_functions.h"

namespace cofactor::python {
namespace {

std::vector<Value> ListOf(Value x) { return {x}; }
std::vector<Value> ListOf(PolarFactors x) { return {x.u, x.p}; }
std::vector<Value> ListOf(EigenPairs x) { return {x.values, x.vectors}; }

// The function with its results as a list, and its mistakes raised at once.
template <class Result, class... Others>
auto Listing(Result (*function)(Value, Others...)) {
  return [function](Value first, Others... others) {
    const Result result = function(first, others...);
    RaiseIfError(first.builder().status());
    return ListOf(result);
  };
}

EigenPairs EighOfPencil(Value a, Value b, bool upper) {
  return GeneralizedEigh(a, b, {.upper = upper, .symmetric_grad = true});
}

}  // namespace

void BindSolvers(nb::module_& module) {
  using Options = LeastSquaresOptions;
  nb::class_<Options>(module, "LeastSquaresOptions")
      .def(nb::init<>())
      .def_rw("wrt", &Options::wrt)
      .def_rw("of", &Options::of)
      .def_rw("max_iterations", &Options::max_iterations)
      .def_rw("loss", &Options::loss)
      .def_rw("f_scale", &Options::f_scale)
      .def_rw("lower", &Options::lower)
      .def_rw("upper", &Options::upper)
      .def_rw("ftol", &Options::ftol)
      .def_rw("xtol", &Options::xtol)
      .def_rw("gtol", &Options::gtol)
      .def_rw("plus", &Options::plus);
  module
      .def("least_squares",
           [](const Graph& graph, const Options& options) {
             return ValueWithoutGil([&] { return LeastSquaresGraph(graph, options); });
           })
      .def("cholesky_update", Listing(CholeskyUpdate))
      .def("generalized_eigh", Listing(EighOfPencil))
      .def("hermitian_log", Listing(HermitianLog))
      .def("hermitian_power", Listing(HermitianPower))
      .def("polar", Listing(Polar))
      .def("solve_discrete_lyapunov", Listing(SolveDiscreteLyapunov))
      .def("solve_discrete_riccati", Listing(SolveDiscreteRiccati));
}

}  // namespace cofactor::python
