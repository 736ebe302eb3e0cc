#include "cofactor/runtime/cpu/host_memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <map>

#include "absl/base/no_destructor.h"
#include "cofactor/runtime/kernel/provider.h"
#include "cofactor/runtime/mutex.h"

namespace cofactor {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
// malloc gives larger blocks back to the system, and each of their pages then faults again.
constexpr size_t kLeastKeptBytes = size_t{128} << 10;
// Beyond this much, the system may take back what is kept, and a size that is new frees it all.
constexpr size_t kFirmlyKeptBytes = size_t{64} << 20;
constexpr size_t kMostKeptBytes = size_t{2} << 30;

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};
using Block = std::unique_ptr<void, Free>;

void AdviseWholeHugePages(void* memory, size_t bytes, int advice) {
  if (std::align(kHugePage, kHugePage, memory, bytes) != nullptr)
    madvise(memory, bytes / kHugePage * kHugePage, advice);
}

// Large pages spare a large tensor most of its page faults and misses in the TLB.
Block NewBlock(size_t bytes) {
  void* memory = nullptr;
  Block block(posix_memalign(&memory, Provider::kAlignment, bytes) == 0 ? memory : nullptr);
  if (block) AdviseWholeHugePages(block.get(), bytes, MADV_HUGEPAGE);
  return block;
}

// Nobody waits for the lock: a thread that finds it taken does without.
class KeptBlocks {
 public:
  Block Take(size_t bytes) {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
      if (auto kept = kept_.extract(bytes)) {
        kept_bytes_ -= bytes;
        return std::move(kept.mapped());
      }
      if (kept_bytes_ + bytes > kFirmlyKeptBytes) {
        kept_.clear();
        kept_bytes_ = 0;
      }
    }
    return NewBlock(bytes);
  }

  void Keep(Block block, size_t bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || kept_bytes_ + bytes > kMostKeptBytes) return;
    if (kept_bytes_ + bytes > kFirmlyKeptBytes) {
      if (bytes < 8 * kHugePage) return;
      AdviseWholeHugePages(block.get(), bytes, MADV_FREE);
    }
    kept_.emplace(bytes, std::move(block));
    kept_bytes_ += bytes;
  }

 private:
  Mutex mutex_;
  std::multimap<size_t, Block> kept_;
  size_t kept_bytes_ = 0;
};

KeptBlocks& Kept() {
  static absl::NoDestructor<KeptBlocks> blocks;
  return *blocks;
}

}  // namespace

void* AllocateOnHost(size_t bytes) {
  if (bytes >= kLeastKeptBytes) return Kept().Take(bytes).release();
  // malloc has a cache for each thread, which posix_memalign goes past. The byte before the memory
  // says how far into its block that is.
  auto* const block = static_cast<uint8_t*>(std::malloc(Provider::kAlignment + bytes));
  if (block == nullptr) return nullptr;
  const size_t offset =
      Provider::kAlignment - reinterpret_cast<uintptr_t>(block) % Provider::kAlignment;
  block[offset - 1] = offset - 1;
  return block + offset;
}

void FreeOnHost(void* memory, size_t bytes) {
  if (bytes >= kLeastKeptBytes) return Kept().Keep(Block(memory), bytes);
  uint8_t* const before = static_cast<uint8_t*>(memory) - 1;
  std::free(before - *before);
}

}  // namespace cofactor
