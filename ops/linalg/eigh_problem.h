// Eigh, as every kernel tier on every device sees it.
#pragma once

#include "cofactor/ops/linalg/info.h"

namespace cofactor {

struct EighProblem {
  COFACTOR_PORTABLE void SetInfo(Index item, int value) const {
    RecordInfo(info, check, failures, item, value);
  }

  Index count = 0;
  int n = 0;
  bool upper = false;
  bool check = false;

  const void* a = nullptr;
  void* values = nullptr;
  void* vectors = nullptr;  // null if they are not wanted
  int* info = nullptr;
  FailureSink failures = {};
};

// Of each eigenvector, the first component that is at least this part of the largest is positive.
inline constexpr double kLeadingComponent = 0.99;

}  // namespace cofactor
