#pragma once

#include <cstddef>
#include <cstdint>

namespace cofactor {

struct TwoWords {
  uint64_t low;
  uint64_t high;
};

// Calls visit.template operator()<Word>() with a plain type of 1, 2, 4, 8 or 16 bytes, for kernels
// that only move elements.
template <class Visitor>
void VisitWord(size_t bytes, Visitor visit) {
  switch (bytes) {
    case 1: return visit.template operator()<uint8_t>();
    case 2: return visit.template operator()<uint16_t>();
    case 4: return visit.template operator()<uint32_t>();
    case 8: return visit.template operator()<uint64_t>();
    default: return visit.template operator()<TwoWords>();
  }
}

}  // namespace cofactor
