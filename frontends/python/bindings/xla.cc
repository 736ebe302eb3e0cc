// The handler through which XLA's FFI runs a model on XLA's own buffers.
//
// A call carries its model, as the bytes of an ONNX file, and a digest of those. So an executable
// is complete by itself, also one that another process left in a cache, and sessions are only kept
// to save time.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>

#include <cfenv>
#include <deque>
#include <map>
#include <mutex>

#include "cofactor/frontends/onnx/onnx.h"
#include "cofactor/runtime/session/session.h"
#include "module.h"
#include "xla/ffi/api/ffi.h"

namespace cofactor::python {
namespace {

namespace ffi = xla::ffi;

// The sessions of one model, each made by the first call on its device.
class XlaSessions {
 public:
  // The same object for the same digest, as long as anyone holds it. The last few that a call had
  // to make are held here, for executables that Python does not know.
  static std::shared_ptr<XlaSessions> Of(std::string_view digest, bool for_call) {
    constexpr size_t kMostHeld = 16;
    static auto& mutex = *new std::mutex;
    static auto& known = *new std::map<std::string, std::weak_ptr<XlaSessions>, std::less<>>;
    static auto& held = *new std::deque<std::shared_ptr<XlaSessions>>;
    const std::scoped_lock lock(mutex);
    if (const auto found = known.find(digest); found != known.end()) {
      if (auto sessions = found->second.lock()) return sessions;
    }
    std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
    auto sessions = std::make_shared<XlaSessions>();
    known[std::string(digest)] = sessions;
    if (for_call) held.push_back(sessions);
    if (held.size() > kMostHeld) held.pop_front();
    return sessions;
  }

  absl::StatusOr<Session> On(const std::string& device, std::string_view model) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = sessions_.find(device); found != sessions_.end()) return found->second;
    COFACTOR_ASSIGN_OR_RETURN(
        const Session session,
        Session::Create(ParseOnnx(model), {.device = device, .on_failure = OnFailure::kNan}));
    return sessions_.emplace(device, session).first->second;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Session> sessions_;
};

// XLA flushes subnormal numbers to zero, which the threads that a run starts would inherit.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
};

absl::Status RunOnBuffers(const std::string& device, const RunOptions& options,
                          std::string_view digest, std::string_view model,
                          ffi::RemainingArgs arguments, ffi::RemainingRets results) {
  const DefaultArithmetic arithmetic;
  COFACTOR_ASSIGN_OR_RETURN(const Session session,
                            XlaSessions::Of(digest, /*for_call=*/true)->On(device, model));
  const Graph& graph = session.graph();
  if (arguments.size() != graph.inputs.size() || results.size() != graph.outputs.size())
    return Invalid("XLA's call has other operands than its model");
  const auto view = [&](ffi::AnyBuffer buffer, ValueId id) {
    const ffi::AnyBuffer::Dimensions sizes = buffer.dimensions();
    return Tensor::Wrap(graph[id].type.dtype, Shape(sizes.begin(), sizes.end()),
                        {std::shared_ptr<void>(), buffer.untyped_data()}, session.device());
  };
  std::vector<Tensor> inputs(arguments.size());
  std::vector<Tensor> outputs(results.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = view(*arguments.get<ffi::AnyBuffer>(i), graph.inputs[i].value);
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = view(**results.get<ffi::AnyBuffer>(i), graph.outputs[i].value);
  return session.Run(inputs, outputs, options);
}

// XLA's codes are Abseil's.
ffi::Error ErrorFor(const absl::Status& status) {
  return {static_cast<ffi::ErrorCode>(status.code()), std::string(status.message())};
}

ffi::Error RunOnCpu(std::string_view digest, std::string_view model, ffi::RemainingArgs arguments,
                    ffi::RemainingRets results) {
  return ErrorFor(RunOnBuffers("cpu", {}, digest, model, arguments, results));
}

ffi::Error RunOnCuda(void* stream, int32_t gpu, std::string_view digest, std::string_view model,
                     ffi::RemainingArgs arguments, ffi::RemainingRets results) {
  return ErrorFor(RunOnBuffers(absl::StrCat("cuda:", gpu), {.stream = stream}, digest, model,
                               arguments, results));
}

template <class Binding>
auto WithOperands(Binding binding) {
  return std::move(binding)
      .template Attr<std::string_view>("digest")
      .template Attr<std::string_view>("model")
      .RemainingArgs()
      .RemainingRets();
}

XLA_FFI_Error* HandleOnCpu(XLA_FFI_CallFrame* frame) {
  static const auto* const handler = WithOperands(ffi::Ffi::Bind()).To(RunOnCpu).release();
  return handler->Call(frame);
}

XLA_FFI_Error* HandleOnCuda(XLA_FFI_CallFrame* frame) {
  static const auto* const handler =
      WithOperands(ffi::Ffi::Bind().Ctx<ffi::PlatformStream<void*>>().Ctx<ffi::DeviceOrdinal>())
          .To(RunOnCuda)
          .release();
  return handler->Call(frame);
}

}  // namespace

void BindXla(nb::module_& module) {
  nb::class_<XlaSessions>(module, "XlaSessions").def_static("of", [](std::string_view digest) {
    return XlaSessions::Of(digest, /*for_call=*/false);
  });
  module.def("xla_handler", [](bool cuda) {
    return nb::capsule(reinterpret_cast<void*>(cuda ? HandleOnCuda : HandleOnCpu));
  });
}

}  // namespace cofactor::python
