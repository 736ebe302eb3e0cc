#include "cofactor/runtime/session.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "call.h"
#include "cofactor/runtime/cancellation.h"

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

}  // namespace

void BindSession(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def_static("create", CreateSession)
      .def("run", Run, nb::arg(), nb::arg().none());
}

}  // namespace cofactor::python
