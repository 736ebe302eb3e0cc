// How a kernel says that some of its items (matrices, indices) failed, without making the host
// wait. Nothing is written, and nothing read back, while all goes well.
#pragma once

#include "cofactor/runtime/kernel/portable.h"

namespace cofactor {

// One for each kernel that can fail, in the device's memory. All zero if nothing failed.
struct FailureRecord {
  static constexpr int kCodeBits = 24;
  static constexpr int kCodeBias = 8;

  // The lowest item that failed, and the code it gave.
  Index item() const { return static_cast<Index>(~inverted_first >> kCodeBits); }
  int code() const { return static_cast<int>(~inverted_first % (1U << kCodeBits)) - kCodeBias; }

  // ~(item, code), so that a maximum finds the lowest item in whatever order threads arrive.
  unsigned long long inverted_first = 0;
  unsigned long long count = 0;
};

struct FailureSink {
  // Safe from any thread. `code` lies in [-8, 2^24 - 8).
  COFACTOR_PORTABLE void Report(Index item, int code) const {
    const unsigned long long first =
        ~((static_cast<unsigned long long>(item) << FailureRecord::kCodeBits) +
          (code + FailureRecord::kCodeBias));
#ifdef __CUDA_ARCH__
    atomicMax(&record->inverted_first, first);
    if (atomicAdd(&record->count, 1ULL) == 0) *alarm = 1;
#else
    unsigned long long seen = 0;
    while (seen < first && !__atomic_compare_exchange_n(&record->inverted_first, &seen, first, true,
                                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    if (__atomic_fetch_add(&record->count, 1, __ATOMIC_RELAXED) == 0) *alarm = 1;
#endif
  }

  FailureRecord* record = nullptr;
  int* alarm = nullptr;  // Stream::alarm()
};

}  // namespace cofactor
