#pragma once

#include <memory_resource>

#include "cofactor/runtime/session/plan.h"
#include "cofactor/runtime/session/session_options.h"
#include "cofactor/runtime/session/tensor_pool.h"

namespace cofactor {

// The memory that the steps of a plan work on.
struct PlanMemory {
  std::span<void* const> inputs;
  std::span<void* const> outputs;
  std::byte* arena;
  std::byte* host_workspace;
  void** operands;            // room for Plan::max_operands
  FailureSink failures;       // of the first step
  bool record_for_each_step;  // otherwise they all report to that one
};

// Calls the kernels of a plan in order.
absl::Status RunSteps(const Plan& plan, const PlanMemory& memory, Stream& stream);

// Waits for a stream of the caller's. If that is being captured, the error gives the reason.
absl::Status WaitForCaller(Provider& provider, void* stream, std::string_view reason);

// Runs plans, one at a time. It owns what a run changes: a stream, the arena, the records of
// failures, and the tensors between stages. These are kept from run to run.
class Executor {
 public:
  static absl::StatusOr<std::unique_ptr<Executor>> Create(Provider& provider);

  // Returns when the device has finished, unless the plan can be left to `callers_stream`. The
  // tensors are on the device and fit the plan, and no output overlaps another tensor.
  absl::Status Run(const std::shared_ptr<const Plan>& plan, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs, const WarningHandler& on_warning);

  // For a run in which the host has a part: waits for `callers_stream`, and uses it no more.
  absl::Status TakeOver(std::string_view reason);

  // Frees the arena, the workspace on the host and the tensors, each if it is larger than this.
  void ShrinkTo(size_t bytes);

  TensorPool tensors;
  std::pmr::unsynchronized_pool_resource lists{{.largest_required_pool_block = 1 << 20}};
  // While it is set, Run only makes room. The outputs then have no meaning.
  bool rehearses = false;
  std::optional<void*> callers_stream;

 private:
  struct Buffer {
    absl::Status Reserve(Provider& provider, size_t needed);
    std::byte* data() const { return static_cast<std::byte*>(memory.get()); }

    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  Executor(Provider& provider, std::unique_ptr<Stream> stream)
      : provider_(provider), stream_(std::move(stream)) {}

  FailureRecord* records() const { return static_cast<FailureRecord*>(records_.memory.get()); }
  // All that the work of a run depends on.
  std::span<const uintptr_t> KeyOf(const Plan& plan, const PlanMemory& memory);
  PlanMemory MemoryFor(const Plan& plan, std::span<const Tensor> inputs,
                       std::span<const Tensor> outputs, const Buffer& arena);
  absl::Status Enqueue(const Plan& plan, const PlanMemory& memory);
  absl::Status RunAndWait(const Plan& plan, std::span<const Tensor> inputs,
                          std::span<const Tensor> outputs, const WarningHandler& on_warning);
  absl::Status Queue(const std::shared_ptr<const Plan>& plan, std::span<const Tensor> inputs,
                     std::span<const Tensor> outputs);
  absl::Status Clear(const Buffer& buffer);
  absl::Status ReportFailures(const Plan& plan, const WarningHandler& on_warning);

  Provider& provider_;
  std::unique_ptr<Stream> stream_;
  Buffer arena_;
  Buffer host_workspace_;
  Buffer records_;  // a FailureRecord for each step; all zero unless the stream's alarm is set
  Buffer unheard_;  // zeros: the record and the alarm of runs that nobody waits for
  std::vector<void*> addresses_;  // of the inputs, then the outputs
  std::vector<void*> operands_;
  std::vector<uintptr_t> key_;
};

}  // namespace cofactor
