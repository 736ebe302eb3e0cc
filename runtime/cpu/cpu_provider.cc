#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "absl/base/no_destructor.h"
#include "cofactor/runtime/provider.h"

namespace cofactor {
namespace {

// Large pages spare a large tensor most of its page faults and misses in the TLB.
void AdviseHugePages(void* memory, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, memory, bytes) != nullptr)
    madvise(memory, bytes, MADV_HUGEPAGE);
}

// Work on the CPU is done by the time it is "queued".
class CpuStream final : public Stream {
 public:
  absl::Status Run(absl::FunctionRef<absl::Status()> enqueue) override { return enqueue(); }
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

  absl::StatusOr<std::shared_ptr<void>> Allocate(size_t bytes) override {
    void* memory = std::aligned_alloc(kAlignment, AlignUp(std::max<size_t>(bytes, 1)));
    if (memory == nullptr) {
      return absl::ResourceExhaustedError(
          absl::StrCat("out of memory: cannot allocate ", bytes, " bytes on the CPU"));
    }
    AdviseHugePages(memory, bytes);
    return std::shared_ptr<void>(memory, [](void* owned) { std::free(owned); });
  }

  absl::Status Copy(void* target, const void* source, size_t bytes) override {
    if (bytes > 0) std::memmove(target, source, bytes);
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    return std::make_unique<CpuStream>();
  }
};

}  // namespace

Provider& CpuProvider() {
  static absl::NoDestructor<HostProvider> provider;
  return *provider;
}

}  // namespace cofactor
