// The `info` of a matrix: 0 for success, k > 0 for the pivot or minor that failed, or one of these.
#pragma once

#include "cofactor/runtime/kernel/failure.h"

namespace cofactor {

inline constexpr int kInfoNotFinite = -1;
inline constexpr int kInfoNoConvergence = -2;

// `info` is null if nobody reads it. NaN flows through, and never fails a run.
COFACTOR_PORTABLE void RecordInfo(int* info, bool check, const FailureSink& failures, Index item,
                                  int value) {
  if (info != nullptr) info[item] = value;
  if (check && value != 0 && value != kInfoNotFinite) failures.Report(item, value);
}

}  // namespace cofactor
