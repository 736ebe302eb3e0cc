// What the host side of a CUDA kernel uses: the stream, the libraries' handles, and their errors.
#pragma once

#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cusolverDn.h>

#include "cofactor/runtime/cuda/queued_work.h"
#include "cofactor/runtime/cuda/replay.h"
#include "cofactor/runtime/kernel/provider.h"
#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor::cuda {

absl::Status Check(cudaError_t result);
absl::Status Check(cublasStatus_t result);
absl::Status Check(cusolverStatus_t result);

// How cuBLAS and cuSOLVER spell each of BlasTypes.
template <class T>
using LibraryType = decltype(ForType<T>(0.0F, 0.0, cuComplex(), cuDoubleComplex()));

// The version of a library's function for T: cublasSgemm for (float, cublas, gemm).
#define COFACTOR_FOR_TYPE(T, library, name) \
  ForType<T>(library##S##name, library##D##name, library##C##name, library##Z##name)

// Makes a GPU current on this thread while it lives, and then restores the caller's. Meanwhile the
// thread may allocate and wait for our own streams, though the program is capturing one of its.
class DeviceScope {
 public:
  explicit DeviceScope(int index);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  decltype(&cuCtxPopCurrent) pop_ = nullptr;
  cudaStreamCaptureMode capture_mode_ = cudaStreamCaptureModeRelaxed;
};

class CudaStream final : public Stream {
 public:
  static absl::StatusOr<std::unique_ptr<CudaStream>> Create(int index);
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override;

  absl::Status Run(absl::FunctionRef<absl::Status()> enqueue,
                   std::optional<void*> callers_stream) override;
  absl::Status Queue(absl::FunctionRef<absl::Status()> enqueue, void* callers_stream,
                     const std::shared_ptr<void>& captured) override;
  absl::Status Repeat(std::span<const uintptr_t> key,
                      absl::FunctionRef<absl::Status()> enqueue) override;
  absl::Status Copy(void* target, const void* source, size_t bytes) override;
  absl::Status Wait() override;
  int* alarm() override { return alarm_; }

  cudaStream_t native() const { return stream_; }
  // Handles bound to this stream. They are slow to make, so that waits for their first use. Only
  // inside Run.
  absl::StatusOr<cublasHandle_t> Blas();
  absl::StatusOr<cusolverDnHandle_t> Solver();

 private:
  explicit CudaStream(int index) : index_(index) {}

  // Calls `work` with `stream` in the place of this one's own.
  absl::Status On(cudaStream_t stream, absl::FunctionRef<absl::Status()> work);
  absl::Status SwitchTo(cudaStream_t stream);
  absl::Status FollowQueuedWork();

  int index_;
  Replayer replayer_;
  cudaStream_t stream_ = nullptr;
  std::optional<QueuedWork> queued_;  // by Queue
  bool is_captured_ = false;
  int* alarm_ = nullptr;  // in pinned host memory, which the GPU sees at the same address
  cublasHandle_t blas_ = nullptr;
  cusolverDnHandle_t solver_ = nullptr;
};

inline CudaStream& AsCuda(Stream& stream) { return static_cast<CudaStream&>(stream); }
inline cudaStream_t NativeStream(Stream& stream) { return AsCuda(stream).native(); }

}  // namespace cofactor::cuda
