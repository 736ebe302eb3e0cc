// What the runtime needs of a device: memory, copies and a stream. Kernels come from the Registry.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "cofactor/runtime/tensor/device.h"

namespace cofactor {

// An ordered queue of work, used by one run at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  // Calls `enqueue` with the device current on this thread, and waits for all that it queued. That
  // goes to the caller's stream if one is given, and follows what was queued here before.
  virtual absl::Status Run(absl::FunctionRef<absl::Status()> enqueue,
                           std::optional<void*> callers_stream) = 0;
  // The same without waiting. `captured` is null unless the stream is being captured, and is then
  // held for as long as the capture can be replayed.
  virtual absl::Status Queue(absl::FunctionRef<absl::Status()> enqueue, void* callers_stream,
                             const std::shared_ptr<void>& /*captured*/) {
    return Run(enqueue, callers_stream);
  }
  // Calls `enqueue`, or repeats what it queued for an earlier call with the same key. Only inside
  // Run.
  virtual absl::Status Repeat(std::span<const uintptr_t> /*key*/,
                              absl::FunctionRef<absl::Status()> enqueue) {
    return enqueue();
  }
  // Queues a copy within the device, or between it and the host. Only inside Run.
  virtual absl::Status Copy(void* target, const void* source, size_t bytes) = 0;
  // Waits for the work queued so far. Only inside Run.
  virtual absl::Status Wait() = 0;
  // A word that kernels can set and the host can read without a copy.
  virtual int* alarm() = 0;
};

inline absl::Status CannotBeCaptured(std::string_view reason) {
  return Unsupported("the run cannot be captured in a CUDA Graph: ", reason);
}

class Provider {
 public:
  static constexpr size_t kAlignment = 256;

  virtual ~Provider() = default;

  virtual Device device() const = 0;
  // Within the limit of SetMemoryLimit.
  absl::StatusOr<std::shared_ptr<void>> Allocate(size_t bytes);
  // Copies within the device, or between it and the host, and waits.
  virtual absl::Status Copy(void* target, const void* source, size_t bytes) = 0;
  virtual absl::StatusOr<std::unique_ptr<Stream>> NewStream() = 0;

  // Waits for all work on the device, whoever queued it.
  virtual absl::Status WaitUntilIdle() { return absl::OkStatus(); }
  // These two take a stream of the caller's.
  virtual absl::Status WaitFor(void* /*stream*/) { return absl::OkStatus(); }
  virtual bool IsCapturing(void* /*stream*/) { return false; }

 private:
  virtual size_t installed_bytes() const = 0;
  virtual absl::StatusOr<void*> Acquire(size_t bytes) = 0;
  virtual void Release(void* memory, size_t bytes) = 0;

  std::atomic<size_t> held_bytes_ = 0;
};

constexpr size_t AlignUp(size_t bytes) {
  return (bytes + Provider::kAlignment - 1) / Provider::kAlignment * Provider::kAlignment;
}

Provider& CpuProvider();

// The provider of a device, which lives as long as the process. The first request for a GPU loads
// the CUDA library; the error says why if that is impossible.
absl::StatusOr<Provider*> ProviderFor(Device device);

// Loads the CUDA library and registers its kernels. Needs no GPU.
absl::Status LoadCudaKernels();

// What the CUDA library exports, as `const CudaPlugin cofactor_cuda_plugin`. It is built together
// with this library and is not interchangeable between releases.
struct CudaPlugin {
  void (*register_kernels)();
  absl::StatusOr<std::unique_ptr<Provider>> (*new_provider)(int index);
};

}  // namespace cofactor
