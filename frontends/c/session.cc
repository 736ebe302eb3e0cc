// The functions of c_api.h on sessions.
#include "cofactor/frontends/c/handles.h"
#include "cofactor/frontends/c/tensors.h"
#include "cofactor/runtime/kernel/cancellation.h"

namespace cofactor::c_api {
namespace {

// On the stack, for a run in real time.
using Arguments = absl::InlinedVector<Tensor, 48>;

absl::Status Collect(std::string_view kind, const cofactor_tensor* views, size_t count,
                     const std::vector<cofactor_port>& ports, Arguments& tensors) {
  if (count != ports.size())
    return Invalid("the model has ", ports.size(), " ", kind, "s, not ", count);
  if (count > 0 && views == nullptr) return Invalid(kind, "s is NULL");
  for (size_t i = 0; i < count; ++i) {
    absl::StatusOr<Tensor> tensor = TensorOf(views[i]);
    if (tensor.ok() && !tensor->defined() && kind == "output") tensor = Invalid("it has no type");
    if (!tensor.ok())
      return Annotate(tensor.status(), absl::StrCat(kind, " \"", ports[i].name, "\""));
    tensors.push_back(*std::move(tensor));
  }
  return absl::OkStatus();
}

absl::Status RunOn(const cofactor_session& handle, const cofactor_tensor* views, size_t count,
                   std::span<Tensor> outputs, const cofactor_run_options* options) {
  Arguments inputs;
  COFACTOR_RETURN_IF_ERROR(Collect("input", views, count, handle.ports.inputs, inputs));
  std::optional<CancellationScope> limit;
  if (options != nullptr && options->timeout_seconds != 0)
    limit.emplace(std::chrono::duration<double>(options->timeout_seconds));
  RunOptions own;
  if (options != nullptr && options->stream != nullptr)
    own.stream = *static_cast<void* const*>(options->stream);
  return handle.session.Run(inputs, outputs, own);
}

}  // namespace

extern "C" {

cofactor_status* cofactor_session_create(const cofactor_model* model,
                                         const cofactor_session_options* options,
                                         cofactor_session** session) {
  if (session != nullptr) *session = nullptr;
  return Call({{"model", model}, {"the place for the session", session}}, [&] {
    const cofactor_session_options given =
        options != nullptr ? *options : cofactor_session_options();
    SessionOptions own = {
        .threads = given.threads,
        .on_failure = given.nan_on_failure != 0 ? OnFailure::kNan : OnFailure::kError,
        .fuse = given.no_fusion == 0};
    if (given.device != nullptr) own.device = given.device;
    if (given.seed != nullptr) own.seed = *given.seed;
    const absl::StatusOr<Session> made = Session::Create(model->graph, own);
    if (made.ok()) *session = new cofactor_session{*made};
    return made.status();
  });
}

const cofactor_port* cofactor_session_inputs(const cofactor_session* session, size_t* count) {
  return ListOf(session != nullptr ? &session->ports.inputs : nullptr, count);
}

const cofactor_port* cofactor_session_outputs(const cofactor_session* session, size_t* count) {
  return ListOf(session != nullptr ? &session->ports.outputs : nullptr, count);
}

void cofactor_session_free(cofactor_session* session) { delete session; }

cofactor_status* cofactor_session_run(const cofactor_session* session,
                                      const cofactor_tensor* inputs, size_t num_inputs,
                                      const cofactor_tensor* outputs, size_t num_outputs,
                                      const cofactor_run_options* options) {
  return Call({{"session", session}}, [&] {
    Arguments results;
    COFACTOR_RETURN_IF_ERROR(
        Collect("output", outputs, num_outputs, session->ports.outputs, results));
    return RunOn(*session, inputs, num_inputs, results, options);
  });
}

cofactor_status* cofactor_session_run_to_dlpack(const cofactor_session* session,
                                                const cofactor_tensor* inputs, size_t num_inputs,
                                                DLManagedTensorVersioned** outputs,
                                                size_t num_outputs,
                                                const cofactor_run_options* options) {
  return Call({{"session", session}, {"outputs", outputs}}, [&] {
    Arguments results(session->ports.outputs.size());
    if (num_outputs != results.size())
      return Invalid("the model has ", results.size(), " outputs, not ", num_outputs);
    std::fill_n(outputs, num_outputs, nullptr);
    COFACTOR_RETURN_IF_ERROR(RunOn(*session, inputs, num_inputs, results, options));
    std::ranges::transform(results, outputs, ToDlpack);
    return absl::OkStatus();
  });
}

cofactor_status* cofactor_session_get_state(const cofactor_session* session, const char* name,
                                            const cofactor_tensor* target) {
  return Call({{"session", session}, {"name", name}, {"target", target}}, [&] {
    COFACTOR_ASSIGN_OR_RETURN(const Tensor place, Annotate(TensorOf(*target), "target"));
    COFACTOR_ASSIGN_OR_RETURN(const Tensor state, session->session.State(name));
    return place.CopyFrom(state);
  });
}

cofactor_status* cofactor_session_set_state(const cofactor_session* session, const char* name,
                                            const cofactor_tensor* value) {
  return Call({{"session", session}, {"name", name}, {"value", value}}, [&] {
    COFACTOR_ASSIGN_OR_RETURN(const Tensor state, Annotate(TensorOf(*value), "value"));
    return session->session.SetState(name, state);
  });
}

cofactor_status* cofactor_session_reset_state(const cofactor_session* session) {
  return Call({{"session", session}}, [&] {
    session->session.ResetState();
    return absl::OkStatus();
  });
}

}  // extern "C"
}  // namespace cofactor::c_api
