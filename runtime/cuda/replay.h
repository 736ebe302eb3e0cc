// Replays work that is queued again and again as a CUDA Graph, which takes one launch.
#pragma once

#include <cuda_runtime_api.h>

#include <list>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "cofactor/runtime/status.h"

namespace cofactor::cuda {

class Replayer {
 public:
  using Work = absl::FunctionRef<absl::Status(cudaStream_t)>;

  // `enqueue` queues the same work on the stream that it is given whenever the key is the same. It
  // runs as it is the first time, and is recorded the second.
  absl::Status Enqueue(cudaStream_t stream, std::span<const uintptr_t> key, Work enqueue);

  // Says that the work now being queued cannot be recorded, because the host takes part in it.
  void Forbid() { forbidden_ = true; }

 private:
  struct Entry {
    std::vector<uintptr_t> key;
    bool may_record = false;
    std::shared_ptr<CUgraphExec_st> graph = {};
  };

  std::list<Entry> entries_;  // latest used first
  bool forbidden_ = false;
};

}  // namespace cofactor::cuda
