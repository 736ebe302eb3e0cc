#include "cofactor/runtime/session/executor.h"

#include "absl/memory/memory.h"
#include "cofactor/runtime/kernel/cancellation.h"

namespace cofactor {
namespace {

// An embedder's kernel may throw, and so may a library.
absl::Status CallKernel(const Kernel& kernel, const KernelArgs& args) {
  try {
    return kernel.run(args);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

bool HasToBeAwaited(const Step& step) {
  return (step.kernel.explain && step.kernel.checks) || step.kernel.host_workspace_bytes > 0;
}

}  // namespace

absl::Status RunSteps(const Plan& plan, const PlanMemory& memory, Stream& stream) {
  const auto address = [&](const Location& location) -> void* {
    using enum Location::Space;
    switch (location.space) {
      case kInput: return memory.inputs[location.index];
      case kOutput: return memory.outputs[location.index];
      case kConstant: return plan.constants[location.index].data();
      case kArena: return memory.arena + location.index;
      default: return nullptr;
    }
  };
  FailureSink failures = memory.failures;
  for (const Step& step : plan.steps) {
    COFACTOR_RETURN_IF_ERROR(CancellationScope::Check());
    std::ranges::transform(step.operands, memory.operands, address);
    const absl::Status status =
        CallKernel(step.kernel,
                   {memory.operands, memory.operands + step.num_inputs,
                    memory.arena + step.workspace_offset, memory.host_workspace, stream, failures});
    if (!status.ok()) return Annotate(status, step.label);
    if (memory.record_for_each_step) ++failures.record;
  }
  return absl::OkStatus();
}

absl::Status Executor::Buffer::Reserve(Provider& provider, size_t needed) {
  if (needed <= bytes && memory) return absl::OkStatus();
  *this = {};  // never hold both the old block and the new
  COFACTOR_ASSIGN_OR_RETURN(memory, provider.Allocate(needed));
  bytes = needed;
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(Provider& provider) {
  COFACTOR_ASSIGN_OR_RETURN(auto stream, provider.NewStream());
  return absl::WrapUnique(new Executor(provider, std::move(stream)));
}

absl::Status WaitForCaller(Provider& provider, void* stream, std::string_view reason) {
  return provider.IsCapturing(stream) ? CannotBeCaptured(reason) : provider.WaitFor(stream);
}

absl::Status Executor::TakeOver(std::string_view reason) {
  const std::optional<void*> stream = std::exchange(callers_stream, {});
  return stream ? WaitForCaller(provider_, *stream, reason) : absl::OkStatus();
}

absl::Status Executor::Run(const std::shared_ptr<const Plan>& plan, std::span<const Tensor> inputs,
                           std::span<const Tensor> outputs, const WarningHandler& on_warning) {
  if (callers_stream) {
    const auto awaited = std::ranges::find_if(plan->steps, HasToBeAwaited);
    if (awaited == plan->steps.end() && !CancellationScope::HasTimeLimit())
      return Queue(plan, inputs, outputs);
    if (provider_.IsCapturing(*callers_stream)) {
      return CannotBeCaptured(awaited == plan->steps.end()
                                  ? "it has a time limit"
                                  : awaited->label + " has a check or a loop to wait for");
    }
  }
  return RunAndWait(*plan, inputs, outputs, on_warning);
}

PlanMemory Executor::MemoryFor(const Plan& plan, std::span<const Tensor> inputs,
                               std::span<const Tensor> outputs, const Buffer& arena) {
  operands_.resize(std::max(operands_.size(), plan.max_operands));
  addresses_.resize(inputs.size() + outputs.size());
  const auto address = [](const Tensor& tensor) { return tensor.data(); };
  std::ranges::transform(outputs, std::ranges::transform(inputs, addresses_.begin(), address).out,
                         address);
  key_.reserve(4 + addresses_.size());
  return {.inputs = std::span(addresses_).first(inputs.size()),
          .outputs = std::span(addresses_).last(outputs.size()),
          .arena = arena.data(),
          .host_workspace = host_workspace_.data(),
          .operands = operands_.data(),
          .failures = {records(), stream_->alarm()},
          .record_for_each_step = true};
}

absl::Status Executor::Enqueue(const Plan& plan, const PlanMemory& memory) {
  const auto steps = [&] { return RunSteps(plan, memory, *stream_); };
  // One or two launches cost no more than replaying them.
  return plan.steps.size() > 2 ? stream_->Repeat(KeyOf(plan, memory), steps) : steps();
}

absl::Status Executor::RunAndWait(const Plan& plan, std::span<const Tensor> inputs,
                                  std::span<const Tensor> outputs,
                                  const WarningHandler& on_warning) {
  COFACTOR_RETURN_IF_ERROR(arena_.Reserve(provider_, plan.arena_bytes));
  COFACTOR_RETURN_IF_ERROR(host_workspace_.Reserve(CpuProvider(), plan.host_workspace_bytes));
  int* const alarm = stream_->alarm();
  if (const size_t needed = plan.steps.size() * sizeof(FailureRecord); needed > records_.bytes) {
    *alarm = 1;
    COFACTOR_RETURN_IF_ERROR(records_.Reserve(provider_, needed));
  }
  if (*alarm != 0) {
    COFACTOR_RETURN_IF_ERROR(Clear(records_));
    *alarm = 0;
  }
  const PlanMemory memory = MemoryFor(plan, inputs, outputs, arena_);
  if (rehearses) return absl::OkStatus();
  const auto enqueue = [&] { return Enqueue(plan, memory); };
  COFACTOR_RETURN_IF_ERROR(stream_->Run(enqueue, callers_stream));
  return *alarm == 0 ? absl::OkStatus() : ReportFailures(plan, on_warning);
}

absl::Status Executor::Queue(const std::shared_ptr<const Plan>& plan,
                             std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  if (!unheard_.memory) {
    Buffer zeros;
    COFACTOR_RETURN_IF_ERROR(zeros.Reserve(provider_, sizeof(FailureRecord) + sizeof(int)));
    COFACTOR_RETURN_IF_ERROR(Clear(zeros));
    unheard_ = zeros;
  }
  // A capture may be replayed at any time, so it shares its arena with no other run.
  const bool captures = provider_.IsCapturing(*callers_stream);
  Buffer own_arena;
  Buffer& arena = captures ? own_arena : arena_;
  COFACTOR_RETURN_IF_ERROR(arena.Reserve(provider_, plan->arena_bytes));
  std::shared_ptr<void> captured;
  if (captures) {
    std::vector<Tensor> tensors(inputs.begin(), inputs.end());
    tensors.insert(tensors.end(), outputs.begin(), outputs.end());
    const std::tuple all(plan, arena, unheard_, std::move(tensors));
    captured = std::make_shared<std::remove_const_t<decltype(all)>>(all);
  }
  PlanMemory memory = MemoryFor(*plan, inputs, outputs, arena);
  auto* const record = static_cast<FailureRecord*>(unheard_.memory.get());
  memory.failures = {record, reinterpret_cast<int*>(record + 1)};
  memory.record_for_each_step = false;
  return stream_->Queue([&] { return Enqueue(*plan, memory); }, callers_stream.value(), captured);
}

void Executor::ShrinkTo(size_t bytes) {
  tensors.Shrink(bytes);
  for (Buffer* buffer : {&arena_, &host_workspace_}) {
    if (buffer->bytes > bytes) *buffer = {};
  }
}

std::span<const uintptr_t> Executor::KeyOf(const Plan& plan, const PlanMemory& memory) {
  const auto add = [&](const void* place) { key_.push_back(reinterpret_cast<uintptr_t>(place)); };
  key_ = {plan.serial};
  add(memory.arena);
  add(memory.host_workspace);
  add(memory.failures.record);
  std::ranges::for_each(addresses_, add);
  return key_;
}

absl::Status Executor::Clear(const Buffer& buffer) {
  const std::vector<std::byte> zeros(buffer.bytes);
  return provider_.Copy(buffer.data(), zeros.data(), zeros.size());
}

absl::Status Executor::ReportFailures(const Plan& plan, const WarningHandler& on_warning) {
  std::vector<FailureRecord> found(plan.steps.size());
  COFACTOR_RETURN_IF_ERROR(
      provider_.Copy(found.data(), records(), found.size() * sizeof(FailureRecord)));
  for (size_t i = 0; i < found.size(); ++i) {
    const Step& step = plan.steps[i];
    if (found[i].count == 0 || !step.kernel.explain) continue;
    const absl::Status failure = Annotate(step.kernel.explain(found[i]), step.label);
    if (!step.kernel.only_warns) return failure;
    Warn(on_warning, failure.message());
  }
  return absl::OkStatus();
}

}  // namespace cofactor
