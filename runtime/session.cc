#include "cofactor/runtime/session.h"

#include <atomic>
#include <list>

#include "absl/cleanup/cleanup.h"
#include "cofactor/runtime/cpu/thread_pool.h"
#include "cofactor/runtime/executor.h"
#include "cofactor/runtime/input_check.h"
#include "cofactor/runtime/registry.h"
#include "cofactor/runtime/simplify.h"
#include "cofactor/runtime/stages.h"

namespace cofactor {
namespace {

constexpr size_t kPlansPerStage = 16;

using Tensors = absl::InlinedVector<Tensor, 8>;

bool Overlap(const Tensor& a, const Tensor& b) {
  const auto a_begin = reinterpret_cast<uintptr_t>(a.data());
  const auto b_begin = reinterpret_cast<uintptr_t>(b.data());
  return a_begin < b_begin + b.bytes() && b_begin < a_begin + a.bytes();
}

}  // namespace

class Session::Impl {
 public:
  Impl(Graph simplified, std::vector<Stage> stages, Provider& provider, SessionOptions options)
      : graph(std::move(simplified)),
        device(provider.device()),
        stages_(std::move(stages)),
        provider_(provider),
        options_(std::move(options)),
        plans_(stages_.size()) {}

  absl::Status Run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    if (inputs.size() != graph.inputs.size() || outputs.size() != graph.outputs.size()) {
      return Invalid("the model has ", graph.inputs.size(), " inputs and ", graph.outputs.size(),
                     " outputs, not ", inputs.size(), " and ", outputs.size());
    }
    Tensors slots(inputs.begin(), inputs.end());
    Device home;
    for (size_t i = 0; i < slots.size(); ++i) {
      if (slots[i].device() == device) home = device;
      if (!slots[i].defined()) slots[i] = graph.inputs[i].default_value;
    }
    COFACTOR_RETURN_IF_ERROR(CheckInputs(graph, slots));

    COFACTOR_ASSIGN_OR_RETURN(std::unique_ptr<Executor> executor, BorrowExecutor());
    const absl::Cleanup give_back = [&] {
      const absl::MutexLock lock(mutex_);
      idle_executors_.push_back(std::move(executor));
    };
    for (size_t stage = 0; stage + 1 < stages_.size(); ++stage) {
      Tensors results(stages_[stage].graph.outputs.size());
      COFACTOR_RETURN_IF_ERROR(RunStage(stage, *executor, slots, results, device));
      slots.insert(slots.end(), results.begin(), results.end());
    }
    return RunStage(stages_.size() - 1, *executor, slots, outputs, home);
  }

  const Graph graph;
  const Device device;
  std::atomic<size_t> peak_bytes = 0;

 private:
  absl::StatusOr<std::unique_ptr<Executor>> BorrowExecutor() {
    const absl::MutexLock lock(mutex_);
    if (idle_executors_.empty()) return Executor::Create(provider_);
    std::unique_ptr<Executor> executor = std::move(idle_executors_.back());
    idle_executors_.pop_back();
    return executor;
  }

  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(size_t stage, const Tensors& inputs) {
    auto& plans = plans_[stage];
    {
      const absl::MutexLock lock(mutex_);
      const auto found =
          std::ranges::find_if(plans, [&](const auto& plan) { return plan->Fits(inputs); });
      if (found != plans.end()) {
        plans.splice(plans.begin(), plans, found);
        return plans.front();
      }
    }
    COFACTOR_ASSIGN_OR_RETURN(
        Plan plan, MakePlan(stages_[stage].graph, inputs, stages_[stage].by_value, provider_,
                            options_.threads, constants_));
    const absl::MutexLock lock(mutex_);
    peak_bytes = std::max(peak_bytes.load(), plan.total_bytes);
    if (plans.size() == kPlansPerStage) plans.pop_back();
    return plans.emplace_front(std::make_shared<const Plan>(std::move(plan)));
  }

  // Where the plan writes an output: the caller's tensor if that is safe, else a new one.
  absl::StatusOr<Tensor> TargetFor(size_t i, const TensorSpec& spec, const Tensors& inputs,
                                   std::span<const Tensor> outputs) const {
    const Tensor& given = outputs[i];
    if (!given.defined()) return Tensor::Allocate(spec.dtype, spec.shape, device);
    const auto refuse = [&](const auto&... why) {
      return Invalid("the tensor given for output \"", graph.outputs[i].name, "\" ", why...);
    };
    if (given.dtype() != spec.dtype || given.shape() != spec.shape) {
      return refuse("is ", ToString(given.type()), ", but the result is ",
                    ToString(TensorType{spec.dtype, ToDims(spec.shape)}));
    }
    if (given.data() == nullptr && given.size() > 0)
      return refuse("has a null pointer for its data");
    const auto overlaps = [&](const Tensor& other) { return Overlap(given, other); };
    if (std::ranges::any_of(outputs.first(i), overlaps)) return refuse("overlaps another output");
    if (given.device() == device && std::ranges::none_of(inputs, overlaps)) return given;
    return Tensor::Allocate(spec.dtype, spec.shape, device);
  }

  absl::Status RunStage(size_t index, Executor& executor, Tensors& slots, std::span<Tensor> outputs,
                        Device home) {
    const Stage& stage = stages_[index];
    Tensors inputs(stage.input_slots.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      Tensor& slot = slots[stage.input_slots[i]];
      inputs[i] = stage.last_reader[i] ? std::move(slot) : slot;
      if (const Device needed_on = stage.by_value[i] ? Device() : device;
          inputs[i].device() != needed_on) {
        COFACTOR_ASSIGN_OR_RETURN(inputs[i], inputs[i].To(needed_on));
      }
    }
    COFACTOR_ASSIGN_OR_RETURN(const auto plan, PlanFor(index, inputs));
    Tensors targets(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      COFACTOR_ASSIGN_OR_RETURN(targets[i], TargetFor(i, plan->outputs[i], inputs, outputs));
    }
    COFACTOR_RETURN_IF_ERROR(executor.Run(*plan, inputs, targets, options_.on_warning));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i].defined()) {
        COFACTOR_ASSIGN_OR_RETURN(outputs[i], targets[i].To(home));
      } else if (outputs[i].data() != targets[i].data()) {
        COFACTOR_RETURN_IF_ERROR(outputs[i].CopyFrom(targets[i]));
      }
    }
    return absl::OkStatus();
  }

  const std::vector<Stage> stages_;
  Provider& provider_;
  const SessionOptions options_;
  DeviceConstants constants_;

  absl::Mutex mutex_;
  std::vector<std::list<std::shared_ptr<const Plan>>> plans_;  // by stage; latest used first
  std::vector<std::unique_ptr<Executor>> idle_executors_;
};

absl::StatusOr<Session> Session::Create(absl::StatusOr<Graph> graph,
                                        const SessionOptions& options) {
  COFACTOR_ASSIGN_OR_RETURN(Graph prepared, std::move(graph));
  if (options.threads < 0) return Invalid("the number of threads is negative: ", options.threads);
  COFACTOR_ASSIGN_OR_RETURN(const Device device, Device::Parse(options.device));
  COFACTOR_ASSIGN_OR_RETURN(Provider * provider, ProviderFor(device));
  SessionOptions settled = options;
  if (settled.threads == 0 || settled.threads > AvailableCpus()) settled.threads = AvailableCpus();

  for (const Pass& pass : Registry::Default().passes()) {
    COFACTOR_ASSIGN_OR_RETURN(prepared, pass(std::move(prepared), settled));
  }
  if (options.on_failure == OnFailure::kNan) {
    for (Node& node : prepared.nodes) node.check = false;
  }
  COFACTOR_ASSIGN_OR_RETURN(prepared, Simplify(prepared));
  for (GraphInput& input : prepared.inputs) {
    if (!input.default_value.defined()) continue;
    COFACTOR_ASSIGN_OR_RETURN(input.default_value, input.default_value.To(device));
  }
  COFACTOR_ASSIGN_OR_RETURN(auto stages, SplitIntoStages(prepared, options.node_by_node));
  return Session(std::make_shared<Impl>(std::move(prepared), std::move(stages), *provider,
                                        std::move(settled)));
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

const Graph& Session::graph() const { return impl_->graph; }
Device Session::device() const { return impl_->device; }
size_t Session::peak_bytes() const { return impl_->peak_bytes; }

}  // namespace cofactor
