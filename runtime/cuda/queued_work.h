// Keeps memory from being used again while work that was left on a caller's stream still needs it.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "cofactor/runtime/status.h"

namespace cofactor::cuda {

// The end of the work that one of our streams has left on those of its callers. Everything here
// needs the GPU to be current.
class QueuedWork {
 public:
  explicit QueuedWork(int gpu);
  QueuedWork(const QueuedWork&) = delete;
  QueuedWork& operator=(const QueuedWork&) = delete;
  // Waits for the work.
  ~QueuedWork();

  absl::Status MarkEnd(cudaStream_t stream);
  absl::Status PrecedeWorkOn(cudaStream_t stream) const;
  // The same for all such work on a GPU.
  static void AllPrecedeWorkOn(int gpu, cudaStream_t stream);
  static void AwaitAll(int gpu);

 private:
  int gpu_;
  cudaEvent_t end_ = nullptr;
};

// Holds `needed` until the graph that `stream` is capturing has gone, with all its instances. The
// next call of ReleaseEndedCaptures lets go of it.
absl::Status KeepWithCapture(cudaStream_t stream, std::shared_ptr<void> needed);
void ReleaseEndedCaptures();

}  // namespace cofactor::cuda
