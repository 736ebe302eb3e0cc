#include "cofactor/runtime/cpu/host_memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <map>

#include "absl/base/no_destructor.h"
#include "absl/synchronization/mutex.h"
#include "cofactor/runtime/provider.h"

namespace cofactor {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
// malloc reuses smaller blocks by itself.
constexpr size_t kLargeBytes = size_t{30} << 20;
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
  Block block(std::aligned_alloc(Provider::kAlignment, bytes));
  if (block) AdviseWholeHugePages(block.get(), bytes, MADV_HUGEPAGE);
  return block;
}

class LargeBlocks {
 public:
  Block Take(size_t bytes) {
    const absl::MutexLock lock(mutex_);
    if (auto kept = kept_.extract(bytes)) {
      kept_bytes_ -= bytes;
      return std::move(kept.mapped());
    }
    kept_.clear();
    kept_bytes_ = 0;
    return NewBlock(bytes);
  }

  void Keep(Block block, size_t bytes) {
    const absl::MutexLock lock(mutex_);
    if (kept_bytes_ + bytes > kMostKeptBytes) return;
    AdviseWholeHugePages(block.get(), bytes, MADV_FREE);
    kept_.emplace(bytes, std::move(block));
    kept_bytes_ += bytes;
  }

 private:
  absl::Mutex mutex_;
  std::multimap<size_t, Block> kept_;
  size_t kept_bytes_ = 0;
};

}  // namespace

std::shared_ptr<void> AllocateOnHost(size_t bytes) {
  bytes = AlignUp(std::max<size_t>(bytes, 1));
  if (bytes < kLargeBytes) return NewBlock(bytes);
  static absl::NoDestructor<LargeBlocks> large;
  Block block = large->Take(bytes);
  if (!block) return nullptr;
  return {block.release(), [bytes](void* memory) { large->Keep(Block(memory), bytes); }};
}

}  // namespace cofactor
