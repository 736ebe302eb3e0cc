#include "cofactor/runtime/session.h"

#include "absl/cleanup/cleanup.h"
#include "cofactor/runtime/cpu/thread_pool.h"
#include "cofactor/runtime/program.h"

namespace cofactor {

// A program, and an executor for each run that is in progress.
class Session::Impl {
 public:
  Impl(Provider& provider, SessionOptions options) : context{provider, std::move(options)} {}

  absl::Status Run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    const Graph& graph = program->graph();
    if (inputs.size() != graph.inputs.size() || outputs.size() != graph.outputs.size()) {
      return Invalid("the model has ", graph.inputs.size(), " inputs and ", graph.outputs.size(),
                     " outputs, not ", inputs.size(), " and ", outputs.size());
    }
    const Device device = context.provider.device();
    Program::Tensors slots(inputs.begin(), inputs.end());
    Device home;
    for (size_t i = 0; i < slots.size(); ++i) {
      if (slots[i].device() == device) home = device;
      if (!slots[i].defined()) slots[i] = graph.inputs[i].default_value;
    }
    COFACTOR_ASSIGN_OR_RETURN(std::unique_ptr<Executor> executor, BorrowExecutor());
    const absl::Cleanup give_back = [&] {
      const std::scoped_lock lock(mutex_);
      idle_executors_.push_back(std::move(executor));
    };
    return program->Run(*executor, std::move(slots), outputs, home);
  }

  ProgramContext context;
  std::unique_ptr<Program> program;

 private:
  absl::StatusOr<std::unique_ptr<Executor>> BorrowExecutor() {
    const std::scoped_lock lock(mutex_);
    if (idle_executors_.empty()) return Executor::Create(context.provider);
    std::unique_ptr<Executor> executor = std::move(idle_executors_.back());
    idle_executors_.pop_back();
    return executor;
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Executor>> idle_executors_;
};

absl::StatusOr<Session> Session::Create(absl::StatusOr<Graph> graph,
                                        const SessionOptions& options) {
  COFACTOR_RETURN_IF_ERROR(graph.status());
  if (options.threads < 0) return Invalid("the number of threads is negative: ", options.threads);
  COFACTOR_ASSIGN_OR_RETURN(const Device device, Device::Parse(options.device));
  COFACTOR_ASSIGN_OR_RETURN(Provider * provider, ProviderFor(device));
  SessionOptions settled = options;
  if (settled.threads == 0 || settled.threads > AvailableCpus()) settled.threads = AvailableCpus();
  auto impl = std::make_shared<Impl>(*provider, std::move(settled));
  COFACTOR_ASSIGN_OR_RETURN(impl->program, Program::Create(*std::move(graph), impl->context));
  return Session(std::move(impl));
}

absl::StatusOr<std::vector<Tensor>> Session::Arrange(const NamedTensors& inputs) const {
  std::vector<Tensor> arranged(graph().inputs.size());
  for (const auto& [name, tensor] : inputs) {
    COFACTOR_ASSIGN_OR_RETURN(const int position, graph().FindInput(name));
    arranged[position] = tensor;
  }
  return arranged;
}

absl::StatusOr<NamedTensors> Session::Run(const NamedTensors& inputs) const {
  COFACTOR_ASSIGN_OR_RETURN(const std::vector<Tensor> arranged, Arrange(inputs));
  std::vector<Tensor> outputs(graph().outputs.size());
  COFACTOR_RETURN_IF_ERROR(Run(arranged, outputs));
  NamedTensors named;
  for (size_t i = 0; i < outputs.size(); ++i)
    named[graph().outputs[i].name] = std::move(outputs[i]);
  return named;
}

absl::Status Session::Run(std::span<const Tensor> inputs, std::span<Tensor> outputs) const {
  return impl_->Run(inputs, outputs);
}

const Graph& Session::graph() const { return impl_->program->graph(); }
Device Session::device() const { return impl_->context.provider.device(); }
size_t Session::peak_bytes() const { return impl_->context.peak_bytes; }

}  // namespace cofactor
