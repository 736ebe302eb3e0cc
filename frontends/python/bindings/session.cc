#include "cofactor/runtime/session/session.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "call.h"
#include "cofactor/runtime/kernel/cancellation.h"
#include "cofactor/runtime/kernel/provider.h"
#include "tensor.h"

namespace cofactor::python {
namespace {

Session CreateSession(const Graph& graph, const std::string& device, int threads,
                      bool nan_on_failure, bool check_condition, bool fuse, bool keep_workspace,
                      std::optional<uint64_t> seed) {
  const SessionOptions options{.device = device,
                               .threads = threads,
                               .on_failure = nan_on_failure ? OnFailure::kNan : OnFailure::kError,
                               .check_condition = check_condition,
                               .on_warning = DeferWarning,
                               .fuse = fuse,
                               .keep_workspace = keep_workspace,
                               .seed = seed};
  return ValueWithoutGil([&] { return Session::Create(graph, options); });
}

// `allocate` is None, or a function of an output's position, type and shape.
std::vector<Tensor> Run(const Session& session, const std::vector<Tensor>& inputs,
                        std::optional<double> timeout, nb::handle allocate, bool with_key,
                        std::optional<uintptr_t> stream) {
  std::vector<Tensor> outputs(session.graph().outputs.size());
  const size_t count = std::min(inputs.size(), session.graph().inputs.size());
  StateChange state{{inputs.begin() + count, inputs.end()}};
  Tensor key;
  RunOptions options{.state = state.before.empty() ? nullptr : &state, .random_key = &key};
  if (stream) options.stream = std::bit_cast<void*>(*stream);
  if (!allocate.is_none()) {
    options.allocate_output = [&](size_t i, DType dtype, const Shape& shape) {
      absl::StatusOr<Tensor> tensor;
      const absl::Status called = WithGil([&] {
        tensor = nb::cast<Tensor>(allocate(i, NameOf(dtype), Ints(shape.begin(), shape.end())));
      });
      return called.ok() ? tensor : called;
    };
  }
  WithoutGil([&] {
    std::optional<CancellationScope> limit;
    if (timeout) limit.emplace(std::chrono::duration<double>(*timeout));
    return session.Run(std::span(inputs).first(count), outputs, options);
  });
  for (const auto* copies : {&state.after, &state.before})
    outputs.insert(outputs.end(), copies->begin(), copies->end());
  if (with_key && key.defined()) outputs.push_back(key);
  return outputs;
}

}  // namespace

void BindSession(nb::module_& module) {
  module.def("why_unavailable", [](const std::string& device) {
    return std::string(ProviderFor(ValueOrRaise(Device::Parse(device))).status().message());
  });
  nb::class_<Session>(module, "Session")
      .def_static("create", CreateSession, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
                  nb::arg(), nb::arg(), nb::arg().none())
      .def("run", Run, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg().none())
      .def("draws", &Session::draws)
      .def_prop_rw("random_counter", &Session::random_counter, &Session::set_random_counter)
      .def("state",
           [](const Session& session, const std::string& name) {
             return ValueWithoutGil([&] {
               const absl::StatusOr<Tensor> value = session.State(name);
               return value.ok() ? value->To({}) : value;
             });
           })
      .def("set_state",
           [](const Session& session, const std::string& name, const Tensor& value) {
             WithoutGil([&] { return session.SetState(name, value); });
           })
      .def("reset_state", &Session::ResetState, nb::call_guard<nb::gil_scoped_release>())
      .def("state_names", &Session::state_names);
}

}  // namespace cofactor::python
