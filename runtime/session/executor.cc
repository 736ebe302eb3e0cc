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

absl::Status Executor::Run(const Plan& plan, std::span<const Tensor> inputs,
                           std::span<const Tensor> outputs, const WarningHandler& on_warning) {
  COFACTOR_RETURN_IF_ERROR(arena_.Reserve(provider_, plan.arena_bytes));
  COFACTOR_RETURN_IF_ERROR(host_workspace_.Reserve(CpuProvider(), plan.host_workspace_bytes));
  int* const alarm = stream_->alarm();
  if (const size_t needed = plan.steps.size() * sizeof(FailureRecord); needed > records_.bytes) {
    *alarm = 1;
    COFACTOR_RETURN_IF_ERROR(records_.Reserve(provider_, needed));
  }
  if (*alarm != 0) COFACTOR_RETURN_IF_ERROR(ClearRecords());

  operands_.resize(std::max(operands_.size(), plan.max_operands));
  addresses_.clear();
  for (const auto some : {inputs, outputs})
    std::ranges::transform(some, std::back_inserter(addresses_), &Tensor::data);
  key_.reserve(4 + addresses_.size());
  if (rehearses) return absl::OkStatus();
  const PlanMemory memory{.inputs = std::span(addresses_).first(inputs.size()),
                          .outputs = std::span(addresses_).last(outputs.size()),
                          .arena = arena_.data(),
                          .host_workspace = host_workspace_.data(),
                          .operands = operands_.data(),
                          .failures = {records(), alarm},
                          .record_for_each_step = true};
  const auto enqueue = [&] { return RunSteps(plan, memory, *stream_); };
  // One or two launches cost no more than replaying them.
  COFACTOR_RETURN_IF_ERROR(stream_->Run(
      [&] { return plan.steps.size() > 2 ? stream_->Repeat(KeyOf(plan), enqueue) : enqueue(); }));
  return *alarm == 0 ? absl::OkStatus() : ReportFailures(plan, on_warning);
}

void Executor::ShrinkTo(size_t bytes) {
  tensors.Shrink(bytes);
  for (Buffer* buffer : {&arena_, &host_workspace_}) {
    if (buffer->bytes > bytes) *buffer = {};
  }
}

std::span<const uintptr_t> Executor::KeyOf(const Plan& plan) {
  const auto add = [&](const void* memory) { key_.push_back(reinterpret_cast<uintptr_t>(memory)); };
  key_ = {plan.serial};
  for (const Buffer* buffer : {&arena_, &host_workspace_, &records_}) add(buffer->data());
  std::ranges::for_each(addresses_, add);
  return key_;
}

absl::Status Executor::ClearRecords() {
  const std::vector<std::byte> zeros(records_.bytes);
  COFACTOR_RETURN_IF_ERROR(provider_.Copy(records(), zeros.data(), zeros.size()));
  *stream_->alarm() = 0;
  return absl::OkStatus();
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
