#pragma once

#include <cuda_runtime_api.h>

#include <future>
#include <span>

#include "absl/container/inlined_vector.h"
#include "cofactor/runtime/kernel/portable.h"
#include "cofactor/runtime/kernel/provider.h"

namespace cofactor::fusion {

struct EmbeddedHeader {
  const char* name;
  const char* text;
};

// The preludes and all that they include. The build writes the definition.
std::span<const EmbeddedHeader> EmbeddedHeaders();

// By NVRTC, for an option such as "--gpu-architecture=sm_90". The error has the compiler's log.
absl::StatusOr<std::string> CompileToBinary(const std::string& source,
                                            const std::string& architecture);

using SharedKernel = std::shared_ptr<CUkern_st>;  // which keeps its binary loaded
using FutureKernel = std::shared_future<absl::StatusOr<SharedKernel>>;

// The kernel `Fused` of a source, for a GPU. It comes from this process's memory, from the disk
// cache, or from NVRTC, on a thread of its own so that a plan's kernels are compiled at once.
// Thread-safe.
class FusedKernel {
 public:
  using Parameters = absl::InlinedVector<const void*, 32>;  // where each is

  FusedKernel(const std::string& source, int device_index);
  FusedKernel(const FusedKernel&) = delete;
  FusedKernel& operator=(const FusedKernel&) = delete;
  // So that no compiler is still running when the process ends.
  ~FusedKernel() { kernel_.wait(); }

  absl::Status Launch(Index blocks, int threads, size_t shared_bytes, const Parameters& parameters,
                      Stream& stream) const;

 private:
  FutureKernel kernel_;
};

// Compiled kernels, kept between processes in $COFACTOR_CACHE_DIR, or else in cofactor under
// $XDG_CACHE_HOME or ~/.cache. Whatever goes wrong with it only costs a compilation.
// `key` is all that the binary depends on.
std::optional<std::string> ReadCachedBinary(const std::string& key);
void WriteCachedBinary(const std::string& key, const std::string& binary);

}  // namespace cofactor::fusion
