#pragma once

#include "cofactor/ops/shape/copy.h"
#include "cofactor/runtime/graph/registry.h"

namespace cofactor {

// Elements that go from one input to the output. Offsets and strides count elements.
struct Move {
  static constexpr size_t kZeros = SIZE_MAX;

  size_t input;     // or kZeros
  Strided<2> walk;  // through the input, then the output
  int64_t source_offset;
  int64_t target_offset;
  bool adds;
};

// For a node of one of the operators below.
absl::StatusOr<std::vector<Move>> MovesOf(const KernelRequest& request);

using CopyLoop = void (*)(const StridedCopy&, Stream&, int threads);

// Transpose, Expand, Slice, Concat, Pad and the windows, as strided copies.
void RegisterCopyKernels(Registry& registry, DeviceKind device, CopyLoop loop);

}  // namespace cofactor
