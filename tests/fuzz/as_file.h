#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <string>

#include "cofactor/cofactor.h"

// The path of a file in memory that has these bytes, until the next call.
inline std::string AsFile(const uint8_t* data, size_t size) {
  static const int file = memfd_create("fuzzed", 0);
  if (ftruncate(file, 0) != 0 || std::cmp_not_equal(pwrite(file, data, size, 0), size))
    std::abort();
  return "/proc/self/fd/" + std::to_string(file);
}

// Reads every element as its type, which the sanitizers then check.
inline void ReadElements(const cofactor::Tensor& tensor) {
  if (tensor.size() < 1 << 16 && !tensor.As(cofactor::kComplex128).ok()) std::abort();
}
