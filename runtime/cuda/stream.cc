#include "cofactor/runtime/cuda/stream.h"

#include "absl/memory/memory.h"

namespace cofactor::cuda {
namespace {

absl::Status LibraryError(bool out_of_memory, std::string_view library, std::string_view message) {
  return {out_of_memory ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          absl::StrCat(library, ": ", message)};
}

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

DeviceScope::DeviceScope(int index) : index_(index) {
  cudaGetDevice(&previous_);
  if (previous_ != index_) cudaSetDevice(index_);
}

DeviceScope::~DeviceScope() {
  if (previous_ != index_) cudaSetDevice(previous_);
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
  if (blas_ != nullptr) cublasDestroy(blas_);
  if (solver_ != nullptr) cusolverDnDestroy(solver_);
  if (stream_ != nullptr) cudaStreamDestroy(stream_);
  cudaFreeHost(alarm_);
}

absl::Status CudaStream::Run(absl::FunctionRef<absl::Status()> enqueue) {
  const DeviceScope scope(index_);
  absl::Status status = enqueue();
  status.Update(Check(cudaGetLastError()));
  status.Update(Wait());  // also after an error, since the memory in use is about to be freed
  return status;
}

absl::Status CudaStream::Repeat(std::span<const uintptr_t> key,
                                absl::FunctionRef<absl::Status()> enqueue) {
  return replayer_.Enqueue(stream_, key, [&, own = stream_](cudaStream_t stream) {
    absl::Status status = SwitchTo(stream);
    if (status.ok()) status = enqueue();
    status.Update(SwitchTo(own));
    return status;
  });
}

absl::Status CudaStream::SwitchTo(cudaStream_t stream) {
  if (std::exchange(stream_, stream) == stream || blas_ == nullptr) return absl::OkStatus();
  return Check(cublasSetStream(blas_, stream));
}

absl::Status CudaStream::Copy(void* target, const void* source, size_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  return Check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream_));
}

absl::Status CudaStream::Wait() {
  replayer_.Forbid();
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
  replayer_.Forbid();
  if (solver_ == nullptr) {
    COFACTOR_RETURN_IF_ERROR(Check(cusolverDnCreate(&solver_)));
    COFACTOR_RETURN_IF_ERROR(Check(cusolverDnSetStream(solver_, stream_)));
  }
  return solver_;
}

}  // namespace cofactor::cuda
