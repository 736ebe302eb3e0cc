
#include <cstring>

#include "absl/base/no_destructor.h"
#include "cofactor/runtime/cpu/host_memory.h"
#include "cofactor/runtime/cpu/process_limits.h"
#include "cofactor/runtime/kernel/provider.h"

namespace cofactor {
namespace {

// Work on the CPU is done by the time it is "queued".
class CpuStream final : public Stream {
 public:
  absl::Status Run(absl::FunctionRef<absl::Status()> enqueue,
                   std::optional<void*> /*callers_stream*/) override {
    return enqueue();
  }
  absl::Status Copy(void* target, const void* source, size_t bytes) override {
    return CpuProvider().Copy(target, source, bytes);
  }
  absl::Status Wait() override { return absl::OkStatus(); }
  int* alarm() override { return &alarm_; }

 private:
  int alarm_ = 0;
};

class HostProvider final : public Provider {
 public:
  Device device() const override { return {}; }

  absl::Status Copy(void* target, const void* source, size_t bytes) override {
    if (bytes > 0) std::memmove(target, source, bytes);
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    return std::make_unique<CpuStream>();
  }

 private:
  size_t installed_bytes() const override { return installed_bytes_; }

  absl::StatusOr<void*> Acquire(size_t bytes) override {
    if (void* const memory = AllocateOnHost(bytes)) return memory;
    return absl::ResourceExhaustedError("the system refuses");
  }

  void Release(void* memory, size_t bytes) override { FreeOnHost(memory, bytes); }

  size_t installed_bytes_ = AvailableBytes();
};

}  // namespace

Provider& CpuProvider() {
  static absl::NoDestructor<HostProvider> provider;
  return *provider;
}

}  // namespace cofactor
