#include "cofactor/runtime/session/session.h"

#include "cofactor/runtime/cpu/process_limits.h"
#include "cofactor/runtime/session/executor_pool.h"
#include "cofactor/runtime/session/input_check.h"
#include "cofactor/runtime/session/prepare.h"
#include "cofactor/runtime/session/program.h"
#include "cofactor/runtime/session/random_keys.h"

namespace cofactor {
namespace {

absl::StatusOr<std::vector<Tensor>> CopiesOf(std::span<const Tensor> tensors, Device device) {
  std::vector<Tensor> copies;
  for (const Tensor& tensor : tensors) {
    COFACTOR_ASSIGN_OR_RETURN(copies.emplace_back(), tensor.Clone(device));
  }
  return copies;
}

}  // namespace

// The program has the state as its last inputs and outputs, and after those any random key.
class Session::Impl {
 public:
  Impl(Provider& provider, SessionOptions options)
      : context{provider, std::move(options)},
        own_executors_(provider),
        executors_(context.options.keep_workspace ? own_executors_
                                                  : ExecutorPool::Shared(provider)) {}

  absl::Status Load(Graph graph) {
    for (const GraphOutput& output : graph.outputs) {
      if (!output.updates.empty()) state_names.push_back(output.updates);
    }
    COFACTOR_ASSIGN_OR_RETURN(graph, WithCanonicalBools(WithoutState(std::move(graph))));
    const size_t inputs = graph.inputs.size();
    COFACTOR_ASSIGN_OR_RETURN(program_, Program::Create(std::move(graph), context));
    if (program_->graph().inputs.size() > inputs) keys.emplace(context.options.seed);
    if (state_names.empty() && !keys) return absl::OkStatus();
    as_seen_ = program_->graph();
    as_seen_->inputs.resize(inputs - state_names.size());
    as_seen_->outputs.resize(as_seen_->outputs.size() - state_names.size());
    ResetState();
    return absl::OkStatus();
  }

  const Graph& graph() const { return as_seen_ ? *as_seen_ : program_->graph(); }

  absl::Status Run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                   const RunOptions& options) {
    if (inputs.size() != graph().inputs.size() || outputs.size() != graph().outputs.size()) {
      return Invalid("the model has ", graph().inputs.size(), " inputs and ",
                     graph().outputs.size(), " outputs, not ", inputs.size(), " and ",
                     outputs.size());
    }
    return executors_.Lend([&](Executor& executor) {
      Device home;
      TensorList completed(&executor.lists);
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i].device() == device()) home = device();
        if (inputs[i].defined()) continue;
        if (completed.empty()) completed.assign(inputs.begin(), inputs.end());
        completed[i] = graph().inputs[i].default_value;
      }
      if (!completed.empty()) inputs = completed;
      COFACTOR_RETURN_IF_ERROR(Follow(options.stream, inputs, outputs, executor));
      const bool allocates = home == device() && options.allocate_output;
      const Program::Destination destination{home, allocates ? &options.allocate_output : nullptr,
                                             false};
      if (!as_seen_) return program_->Run(executor, inputs, outputs, destination);
      TensorList slots(inputs.begin(), inputs.end(), &executor.lists);
      return state_names.empty()
                 ? RunProgram(executor, std::move(slots), outputs, destination, options)
                 : RunWithState(executor, std::move(slots), outputs, destination, options);
    });
  }

  absl::StatusOr<Tensor> State(std::string_view name) {
    COFACTOR_ASSIGN_OR_RETURN(const size_t position, FindState(name));
    std::unique_lock lock(state_mutex_);
    const Tensor current = state_[position];
    lock.unlock();
    return current.Clone(device());
  }

  absl::Status SetState(std::string_view name, const Tensor& value) {
    COFACTOR_ASSIGN_OR_RETURN(const size_t position, FindState(name));
    COFACTOR_RETURN_IF_ERROR(CheckStateType(position, value));
    COFACTOR_ASSIGN_OR_RETURN(Tensor copy, value.Clone(device()));
    const std::scoped_lock turn(turn_);
    const std::scoped_lock lock(state_mutex_);
    std::swap(state_[position], copy);
    return absl::OkStatus();
  }

  void ResetState() {
    const std::scoped_lock turn(turn_);
    const std::scoped_lock lock(state_mutex_);
    state_.resize(state_names.size());
    std::ranges::transform(StateInputs(), state_.begin(), &GraphInput::default_value);
  }

  Device device() const { return device_; }

  ProgramContext context;
  std::vector<std::string> state_names;
  std::optional<RandomKeys> keys;  // if the graph draws

 private:
  absl::Status Follow(std::optional<void*> stream, std::span<const Tensor> inputs,
                      std::span<const Tensor> outputs, Executor& executor) const {
    executor.callers_stream = device().is_cpu() ? std::nullopt : stream;
    if (!stream) return absl::OkStatus();
    if (!state_names.empty()) COFACTOR_RETURN_IF_ERROR(executor.TakeOver("the model has state"));
    if (keys) COFACTOR_RETURN_IF_ERROR(executor.TakeOver("the model draws random numbers"));
    if (!device().is_cpu()) return absl::OkStatus();
    for (const auto some : {inputs, outputs}) {
      const auto on_gpu = std::ranges::find_if_not(some, &Device::is_cpu, &Tensor::device);
      if (on_gpu == some.end()) continue;
      COFACTOR_ASSIGN_OR_RETURN(Provider * gpu, ProviderFor(on_gpu->device()));
      return WaitForCaller(*gpu, *stream, "the session is on the CPU");
    }
    return absl::OkStatus();
  }

  absl::Status RunProgram(Executor& executor, TensorList slots, std::span<Tensor> outputs,
                          Program::Destination destination, const RunOptions& options) {
    if (keys) {
      COFACTOR_ASSIGN_OR_RETURN(slots.emplace_back(), executor.tensors.Take(kInt32, {2, 2}, {}));
      std::ranges::copy(keys->Next(), slots.back().values<int32_t>().begin());
      if (options.random_key != nullptr) *options.random_key = slots.back();
    }
    return program_->Run(executor, slots, outputs, destination);
  }

  // The new state is written to memory of its own, and replaces the old only after success.
  absl::Status RunWithState(Executor& executor, TensorList slots, std::span<Tensor> outputs,
                            Program::Destination destination, const RunOptions& options) {
    StateChange* const change = options.state;
    const std::scoped_lock turn(turn_);
    TensorList before(state_.begin(), state_.end(), &executor.lists);
    for (size_t i = 0; change != nullptr && i < std::min(before.size(), change->before.size());
         ++i) {
      if (change->before[i].defined()) before[i] = change->before[i];
    }
    slots.insert(slots.end(), before.begin(), before.end());
    TensorList results(outputs.begin(), outputs.end(), &executor.lists);
    results.resize(outputs.size() + before.size());
    const auto allocate = [&](size_t i, DType dtype, const Shape& shape) {
      if (i >= outputs.size()) return state_memory_.Take(dtype, shape, device());
      return destination.allocate != nullptr ? (*destination.allocate)(i, dtype, shape)
                                             : Tensor::Allocate(dtype, shape, device());
    };
    const OutputAllocator allocator = std::cref(allocate);
    COFACTOR_RETURN_IF_ERROR(
        RunProgram(executor, std::move(slots), results, {device(), &allocator}, options));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].defined()) continue;
      COFACTOR_ASSIGN_OR_RETURN(outputs[i], results[i].To(destination.home));
    }
    const std::span after = std::span(results).subspan(outputs.size());
    for (size_t i = 0; i < after.size(); ++i) COFACTOR_RETURN_IF_ERROR(CheckStateType(i, after[i]));
    if (change != nullptr) {
      COFACTOR_ASSIGN_OR_RETURN(change->before, CopiesOf(before, destination.home));
      COFACTOR_ASSIGN_OR_RETURN(change->after, CopiesOf(after, destination.home));
    }
    before.clear();
    Commit(after);
    return absl::OkStatus();
  }

  // Also makes sure of memory for the state after this one, which `state` is left to hold.
  void Commit(std::span<Tensor> state) {
    {
      const std::scoped_lock lock(state_mutex_);
      std::ranges::swap_ranges(state_, state);
    }
    std::ranges::fill(state, Tensor());
    for (size_t i = 0; i < state.size(); ++i)
      state[i] =
          state_memory_.Take(state_[i].dtype(), state_[i].shape(), device()).value_or(Tensor());
  }

  std::span<const GraphInput> StateInputs() const {
    return std::span(program_->graph().inputs).subspan(graph().inputs.size(), state_names.size());
  }

  absl::StatusOr<size_t> FindState(std::string_view name) const {
    const auto found = std::ranges::find(state_names, name);
    if (found != state_names.end()) return found - state_names.begin();
    return Invalid("the model has no state \"", name, "\"; it has ",
                   state_names.empty() ? "none" : absl::StrJoin(state_names, ", "));
  }

  absl::Status CheckStateType(size_t position, const Tensor& value) const {
    const TensorType& type = program_->graph()[StateInputs()[position].value].type;
    if (HasType(value, type)) return absl::OkStatus();
    return Invalid("the state \"", state_names[position], "\" is ", ToString(type),
                   ", and cannot become ", ToString(value.type()));
  }

  Device device_ = context.provider.device();
  std::unique_ptr<Program> program_;
  std::optional<Graph> as_seen_;  // without the state and the key, if there are any
  ExecutorPool own_executors_;
  ExecutorPool& executors_;
  Mutex turn_{Mutex::OnFork::kRelease};  // held by whatever changes the state
  Mutex state_mutex_;
  std::vector<Tensor> state_;  // on the device; replaced, and never written
  TensorPool state_memory_;
};

absl::StatusOr<Session> Session::Create(absl::StatusOr<Graph> graph,
                                        const SessionOptions& options) {
  COFACTOR_RETURN_IF_ERROR(graph.status());
  if (options.threads < 0) return Invalid("the number of threads is negative: ", options.threads);
  COFACTOR_ASSIGN_OR_RETURN(const Device device, Device::Parse(options.device));
  COFACTOR_ASSIGN_OR_RETURN(Provider * provider, ProviderFor(device));
  SessionOptions settled = options;
  settled.threads =
      options.threads == 0 ? DefaultThreads() : std::min(options.threads, AvailableCpus());
  auto impl = std::make_shared<Impl>(*provider, std::move(settled));
  COFACTOR_RETURN_IF_ERROR(impl->Load(*std::move(graph)));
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

absl::Status Session::Run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                          const RunOptions& options) const {
  return impl_->Run(inputs, outputs, options);
}

std::vector<std::string> Session::state_names() const { return impl_->state_names; }
absl::StatusOr<Tensor> Session::State(std::string_view name) const { return impl_->State(name); }
absl::Status Session::SetState(std::string_view name, const Tensor& value) const {
  return impl_->SetState(name, value);
}
void Session::ResetState() const { impl_->ResetState(); }

bool Session::draws() const { return impl_->keys.has_value(); }
uint64_t Session::random_counter() const { return impl_->keys ? impl_->keys->runs.load() : 0; }
void Session::set_random_counter(uint64_t runs) const {
  if (impl_->keys) impl_->keys->runs = runs;
}

const Graph& Session::graph() const { return impl_->graph(); }
Device Session::device() const { return impl_->device(); }
size_t Session::peak_bytes() const { return impl_->context.peak_bytes; }

}  // namespace cofactor
