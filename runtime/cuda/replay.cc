#include "cofactor/runtime/cuda/replay.h"

#include <algorithm>

#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::cuda {
namespace {

// Null if the work cannot be recorded. None of it is done. The stream does not block, or the
// program's other threads could not use the default stream meanwhile.
std::shared_ptr<CUgraphExec_st> Record(Replayer::Work enqueue) {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t ready = nullptr;
  if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess &&
      cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal) == cudaSuccess) {
    const bool queued = enqueue(stream).ok();
    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess && queued)
      cudaGraphInstantiate(&ready, graph);
  }
  if (graph != nullptr) cudaGraphDestroy(graph);
  if (stream != nullptr) cudaStreamDestroy(stream);
  cudaGetLastError();
  return ready == nullptr ? nullptr : std::shared_ptr<CUgraphExec_st>(ready, cudaGraphExecDestroy);
}

}  // namespace

absl::Status Replayer::Enqueue(cudaStream_t stream, std::span<const uintptr_t> key, Work enqueue) {
  constexpr size_t kMaxEntries = 32;
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return std::ranges::equal(entry.key, key); });
  if (found == entries_.end()) {
    forbidden_ = false;
    COFACTOR_RETURN_IF_ERROR(enqueue(stream));
    if (entries_.size() == kMaxEntries) entries_.pop_back();
    entries_.push_front({{key.begin(), key.end()}, !forbidden_});
    return absl::OkStatus();
  }
  entries_.splice(entries_.begin(), entries_, found);
  if (std::exchange(found->may_record, false)) found->graph = Record(enqueue);
  return found->graph ? Check(cudaGraphLaunch(found->graph.get(), stream)) : enqueue(stream);
}

}  // namespace cofactor::cuda
