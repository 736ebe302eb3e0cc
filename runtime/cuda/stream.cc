#include "cofactor/runtime/cuda/stream.h"

#include "absl/base/no_destructor.h"
#include "absl/memory/memory.h"
#include "cofactor/runtime/kernel/cancellation.h"

namespace cofactor::cuda {
namespace {

absl::Status LibraryError(bool out_of_memory, std::string_view library, std::string_view message) {
  return {out_of_memory ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          absl::StrCat(library, ": ", message)};
}

// The few functions of the driver that are needed. Nothing links to it, since it may be missing.
class Driver {
 public:
  // Null if it cannot be had. The first call makes it, and it lasts as long as the process.
  CUcontext PrimaryContext(int index) const {
    const std::scoped_lock lock(mutex_);
    CUcontext& context = contexts_[index];
    CUdevice device = 0;
    if (context == nullptr && get_device_(&device, index) == CUDA_SUCCESS)
      retain_(&context, device);
    return context;
  }

  template <class Function>
  static Function Find(const char* name) {
    void* function = nullptr;
    cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
    return reinterpret_cast<Function>(function);
  }

  decltype(&cuCtxPushCurrent) push = Find<decltype(push)>("cuCtxPushCurrent");
  decltype(&cuCtxPopCurrent) pop = Find<decltype(pop)>("cuCtxPopCurrent");

 private:
  decltype(&cuDeviceGet) get_device_ = Find<decltype(get_device_)>("cuDeviceGet");
  decltype(&cuDevicePrimaryCtxRetain) retain_ = Find<decltype(retain_)>("cuDevicePrimaryCtxRetain");
  mutable std::mutex mutex_;
  mutable std::map<int, CUcontext> contexts_;
};

}  // namespace

absl::Status Check(cudaError_t result) {
  if (result == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // it is reported now, and must not be blamed on the next run
  return LibraryError(result == cudaErrorMemoryAllocation, "CUDA", cudaGetErrorString(result));
}

absl::Status Check(cublasStatus_t result) {
  if (result == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return LibraryError(result == CUBLAS_STATUS_ALLOC_FAILED, "cuBLAS",
                      cublasGetStatusString(result));
}

absl::Status Check(cusolverStatus_t result) {
  if (result == CUSOLVER_STATUS_SUCCESS) return absl::OkStatus();
  return LibraryError(result == CUSOLVER_STATUS_ALLOC_FAILED, "cuSOLVER",
                      absl::StrCat("status ", result));
}

// The runtime library works in whichever context is current. cudaSetDevice would not do: to restore
// the caller's device, it creates a context there.
DeviceScope::DeviceScope(int index) {
  static const absl::NoDestructor<Driver> driver;
  CUcontext context = driver->PrimaryContext(index);
  if (context != nullptr && driver->push(context) == CUDA_SUCCESS) pop_ = driver->pop;
  cudaThreadExchangeStreamCaptureMode(&capture_mode_);
}

DeviceScope::~DeviceScope() {
  cudaThreadExchangeStreamCaptureMode(&capture_mode_);
  CUcontext own = nullptr;
  if (pop_ != nullptr) pop_(&own);
}

absl::StatusOr<std::unique_ptr<CudaStream>> CudaStream::Create(int index) {
  const DeviceScope scope(index);
  auto stream = absl::WrapUnique(new CudaStream(index));
  // A blocking stream: a run follows whatever the caller has queued on the default stream.
  COFACTOR_RETURN_IF_ERROR(Check(cudaStreamCreate(&stream->stream_)));
  COFACTOR_RETURN_IF_ERROR(Check(
      cudaHostAlloc(reinterpret_cast<void**>(&stream->alarm_), sizeof(int), cudaHostAllocMapped)));
  *stream->alarm_ = 0;
  return stream;
}

CudaStream::~CudaStream() {
  const DeviceScope scope(index_);
  queued_.reset();
  if (blas_ != nullptr) cublasDestroy(blas_);
  if (solver_ != nullptr) cusolverDnDestroy(solver_);
  if (stream_ != nullptr) cudaStreamDestroy(stream_);
  cudaFreeHost(alarm_);
}

absl::Status CudaStream::Run(absl::FunctionRef<absl::Status()> enqueue,
                             std::optional<void*> callers_stream) {
  const DeviceScope scope(index_);
  const auto work = [&] {
    COFACTOR_RETURN_IF_ERROR(FollowQueuedWork());
    absl::Status status = enqueue();
    status.Update(Check(cudaGetLastError()));
    status.Update(Wait());  // also after an error, since the memory in use is about to be freed
    return status;
  };
  return callers_stream ? On(static_cast<cudaStream_t>(*callers_stream), work) : work();
}

absl::Status CudaStream::Queue(absl::FunctionRef<absl::Status()> enqueue, void* callers_stream,
                               const std::shared_ptr<void>& captured) {
  const DeviceScope scope(index_);
  return On(static_cast<cudaStream_t>(callers_stream), [&] {
    COFACTOR_RETURN_IF_ERROR(captured ? KeepWithCapture(stream_, captured) : FollowQueuedWork());
    is_captured_ = captured != nullptr;
    absl::Status status = enqueue();
    is_captured_ = false;
    status.Update(Check(cudaGetLastError()));
    if (captured) return status;
    if (!queued_) queued_.emplace(index_);
    status.Update(queued_->MarkEnd(stream_));
    return status;
  });
}

absl::Status CudaStream::FollowQueuedWork() {
  return queued_ ? queued_->PrecedeWorkOn(stream_) : absl::OkStatus();
}

absl::Status CudaStream::Repeat(std::span<const uintptr_t> key,
                                absl::FunctionRef<absl::Status()> enqueue) {
  if (is_captured_) return enqueue();
  return replayer_.Enqueue(stream_, key, [&](cudaStream_t stream) { return On(stream, enqueue); });
}

absl::Status CudaStream::On(cudaStream_t stream, absl::FunctionRef<absl::Status()> work) {
  cudaStream_t own = stream_;
  absl::Status status = SwitchTo(stream);
  if (status.ok()) status = work();
  status.Update(SwitchTo(own));
  return status;
}

absl::Status CudaStream::SwitchTo(cudaStream_t stream) {
  if (std::exchange(stream_, stream) == stream) return absl::OkStatus();
  if (blas_ != nullptr) COFACTOR_RETURN_IF_ERROR(Check(cublasSetStream(blas_, stream)));
  return solver_ != nullptr ? Check(cusolverDnSetStream(solver_, stream)) : absl::OkStatus();
}

absl::Status CudaStream::Copy(void* target, const void* source, size_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  return Check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream_));
}

absl::Status CudaStream::Wait() {
  if (is_captured_) return CannotBeCaptured("the host has to wait for it");
  replayer_.Forbid();
  // A kernel with a long loop looks at the alarm now and then.
  while (cudaStreamQuery(stream_) == cudaErrorNotReady)
    CancellationScope::SoundAlarmIfStopped(alarm_);
  return Check(cudaStreamSynchronize(stream_));
}

absl::StatusOr<cublasHandle_t> CudaStream::Blas() {
  if (blas_ == nullptr) {
    COFACTOR_RETURN_IF_ERROR(Check(cublasCreate(&blas_)));
    COFACTOR_RETURN_IF_ERROR(Check(cublasSetStream(blas_, stream_)));
    // Keeps TF32 out, whatever the environment asks for.
    COFACTOR_RETURN_IF_ERROR(Check(cublasSetMathMode(blas_, CUBLAS_PEDANTIC_MATH)));
  }
  return blas_;
}

absl::StatusOr<cusolverDnHandle_t> CudaStream::Solver() {
  if (is_captured_) return CannotBeCaptured("matrices of this size go to cuSOLVER");
  replayer_.Forbid();
  if (solver_ == nullptr) {
    COFACTOR_RETURN_IF_ERROR(Check(cusolverDnCreate(&solver_)));
    COFACTOR_RETURN_IF_ERROR(Check(cusolverDnSetStream(solver_, stream_)));
  }
  return solver_;
}

}  // namespace cofactor::cuda
