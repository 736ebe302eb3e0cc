#include "cofactor/runtime/session/arena_layout.h"

namespace cofactor {

size_t ArenaLayout::Allocate(size_t bytes) {
  bytes = Rounded(bytes);
  if (bytes == 0) return 0;
  size_t offset = size_;
  for (const auto [begin, end] : gaps_) {
    if (end - begin < bytes && end != size_) continue;
    offset = begin;
    gaps_.erase(begin);
    if (begin + bytes < end) gaps_[begin + bytes] = end;
    break;
  }
  size_ = std::max(size_, offset + bytes);
  return offset;
}

void ArenaLayout::Free(size_t offset, size_t bytes) {
  if (bytes == 0) return;
  size_t end = offset + Rounded(bytes);
  if (const auto following = gaps_.extract(end)) end = following.mapped();
  const auto next = gaps_.lower_bound(offset);
  if (next != gaps_.begin() && std::prev(next)->second == offset) offset = std::prev(next)->first;
  gaps_[offset] = end;
}

}  // namespace cofactor
