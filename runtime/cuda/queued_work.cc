#include "cofactor/runtime/cuda/queued_work.h"

#include <mutex>
#include <vector>

#include "absl/base/no_destructor.h"
#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::cuda {
namespace {

template <class T>
struct SharedList {
  static SharedList& Get() {
    static absl::NoDestructor<SharedList> list;
    return *list;
  }

  std::mutex mutex;
  std::vector<T> items;
};

using AllWork = SharedList<const QueuedWork*>;
using Orphans = SharedList<std::shared_ptr<void>>;

// Called by the driver, on a thread that must not use CUDA, and so cannot free the memory.
void Orphan(void* object) {
  const std::unique_ptr<std::shared_ptr<void>> needed(static_cast<std::shared_ptr<void>*>(object));
  const std::scoped_lock lock(Orphans::Get().mutex);
  Orphans::Get().items.push_back(std::move(*needed));
}

}  // namespace

QueuedWork::QueuedWork(int gpu) : gpu_(gpu) {
  cudaEventCreateWithFlags(&end_, cudaEventDisableTiming);  // MarkEnd reports a failure
  const std::scoped_lock lock(AllWork::Get().mutex);
  AllWork::Get().items.push_back(this);
}

QueuedWork::~QueuedWork() {
  cudaEventSynchronize(end_);
  const std::scoped_lock lock(AllWork::Get().mutex);
  std::erase(AllWork::Get().items, this);
  cudaEventDestroy(end_);
}

absl::Status QueuedWork::MarkEnd(cudaStream_t stream) {
  return Check(cudaEventRecord(end_, stream));
}

absl::Status QueuedWork::PrecedeWorkOn(cudaStream_t stream) const {
  return Check(cudaStreamWaitEvent(stream, end_));
}

void QueuedWork::AllPrecedeWorkOn(int gpu, cudaStream_t stream) {
  const std::scoped_lock lock(AllWork::Get().mutex);
  for (const QueuedWork* work : AllWork::Get().items) {
    if (work->gpu_ == gpu) work->PrecedeWorkOn(stream).IgnoreError();
  }
}

void QueuedWork::AwaitAll(int gpu) {
  const std::scoped_lock lock(AllWork::Get().mutex);
  for (const QueuedWork* work : AllWork::Get().items) {
    if (work->gpu_ == gpu) cudaEventSynchronize(work->end_);
  }
}

absl::Status KeepWithCapture(cudaStream_t stream, std::shared_ptr<void> needed) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaGraph_t graph = nullptr;
  COFACTOR_RETURN_IF_ERROR(Check(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph)));
  cudaUserObject_t object = nullptr;
  auto holder = std::make_unique<std::shared_ptr<void>>(std::move(needed));
  COFACTOR_RETURN_IF_ERROR(Check(
      cudaUserObjectCreate(&object, holder.release(), Orphan, 1, cudaUserObjectNoDestructorSync)));
  return Check(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
}

void ReleaseEndedCaptures() {
  std::vector<std::shared_ptr<void>> ended;  // which are released after the lock
  const std::scoped_lock lock(Orphans::Get().mutex);
  ended.swap(Orphans::Get().items);
}

}  // namespace cofactor::cuda
