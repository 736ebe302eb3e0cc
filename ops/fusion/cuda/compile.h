#pragma once

#include <cuda_runtime_api.h>

#include <future>
#include <span>

#include "cofactor/runtime/status.h"

namespace cofactor::fusion {

struct EmbeddedHeader {
  const char* name;
  const char* text;
};

// prelude.h and all that it includes. The build writes the definition.
std::span<const EmbeddedHeader> EmbeddedHeaders();

// The kernel `Fused` of a source, for a GPU. It comes from this process's memory, from the disk
// cache, or from NVRTC, on a thread of its own so that a plan's kernels are compiled at once.
// Thread-safe.
using FutureKernel = std::shared_future<absl::StatusOr<cudaKernel_t>>;
FutureKernel LoadFusedKernel(const std::string& source, int device_index);

}  // namespace cofactor::fusion
