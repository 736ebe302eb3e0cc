#include "cofactor/runtime/session.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "call.h"
#include "cofactor/runtime/cancellation.h"
#include "tensor.h"

namespace cofactor::python {
namespace {

Session CreateSession(const Graph& graph, const std::string& device, int threads,
                      bool nan_on_failure, bool check_condition, bool fuse) {
  const SessionOptions options{.device = device,
                               .threads = threads,
                               .on_failure = nan_on_failure ? OnFailure::kNan : OnFailure::kError,
                               .check_condition = check_condition,
                               .on_warning = DeferWarning,
                               .fuse = fuse};
  return ValueWithoutGil([&] { return Session::Create(graph, options); });
}

std::vector<Tensor> Run(const Session& session, const std::vector<Tensor>& inputs,
                        std::optional<double> timeout) {
  std::vector<Tensor> outputs(session.graph().outputs.size());
  WithoutGil([&] {
    std::optional<CancellationScope> limit;
    if (timeout) limit.emplace(std::chrono::duration<double>(*timeout));
    return session.Run(inputs, outputs);
  });
  return outputs;
}

// For one small matrix, the same steps in Python would take most of the time.
nb::list RunOnNumpy(const Session& session, const nb::list& arrays) {
  std::vector<Tensor> inputs;
  inputs.reserve(arrays.size());
  for (const nb::handle array : arrays) inputs.push_back(FromNumpy(array));
  nb::list results;
  for (Tensor& output : Run(session, inputs, std::nullopt))
    results.append(ToNumpy(std::move(output)));
  return results;
}

}  // namespace

void BindSession(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def_static("create", CreateSession)
      .def("run", Run, nb::arg(), nb::arg().none())
      .def("run_on_numpy", RunOnNumpy);
}

}  // namespace cofactor::python
