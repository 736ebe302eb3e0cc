#pragma once

#include <cstddef>
#include <map>

#include "cofactor/runtime/kernel/provider.h"

namespace cofactor {

// Hands out offsets in a block of memory that does not exist yet: the first gap that fits, else the
// end. Sizes are rounded up to the alignment.
class ArenaLayout {
 public:
  explicit ArenaLayout(size_t alignment = Provider::kAlignment) : alignment_(alignment) {}

  size_t Allocate(size_t bytes);
  void Free(size_t offset, size_t bytes);
  // The bytes that the block needs.
  size_t size() const { return size_; }

 private:
  size_t Rounded(size_t bytes) const { return (bytes + alignment_ - 1) / alignment_ * alignment_; }

  size_t alignment_;
  std::map<size_t, size_t> gaps_;  // from begin to end; never adjacent
  size_t size_ = 0;
};

}  // namespace cofactor
