#include "cofactor/runtime/cuda/provider.h"

#include "absl/memory/memory.h"

namespace cofactor::cuda {

absl::StatusOr<std::unique_ptr<Provider>> CudaProvider::Create(int index) {
  int count = 0;
  if (const cudaError_t result = cudaGetDeviceCount(&count); result != cudaSuccess) {
    return absl::UnavailableError(
        absl::StrCat("CUDA is not available: no usable GPU or driver was found (",
                     cudaGetErrorString(result), ")"));
  }
  if (index < 0 || index >= count) {
    return absl::UnavailableError(
        absl::StrCat("there is no device cuda:", index, ": this machine has ", count));
  }
  auto provider = absl::WrapUnique(new CudaProvider(index));
  const DeviceScope scope(index);
  COFACTOR_ASSIGN_OR_RETURN(provider->own_stream_, CudaStream::Create(index));
  COFACTOR_RETURN_IF_ERROR(Check(cudaDeviceGetAttribute(
      &provider->max_shared_bytes_, cudaDevAttrMaxSharedMemoryPerBlockOptin, index)));
  // cudaMalloc takes longer than most runs, so freed memory stays in a pool for the next.
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = index;
  COFACTOR_RETURN_IF_ERROR(Check(cudaMemPoolCreate(&provider->pool_, &properties)));
  uint64_t kept_bytes = uint64_t{1} << 30;
  COFACTOR_RETURN_IF_ERROR(Check(
      cudaMemPoolSetAttribute(provider->pool_, cudaMemPoolAttrReleaseThreshold, &kept_bytes)));
  // A pool's memory is closed to other GPUs, even where the program has enabled peer access.
  for (int peer = 0; peer < count; ++peer) {
    const cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, {peer}},
                                      cudaMemAccessFlagsProtReadWrite};
    int possible = 0;
    if (peer != index && cudaDeviceCanAccessPeer(&possible, peer, index) == cudaSuccess &&
        possible != 0) {
      Check(cudaMemPoolSetAccess(provider->pool_, &access, 1)).IgnoreError();
    }
  }
  return provider;
}

absl::StatusOr<void*> CudaProvider::Acquire(size_t bytes) {
  ReleaseEndedCaptures();
  const DeviceScope scope(index_);
  void* memory = nullptr;
  absl::Status status = Check(
      cudaMallocFromPoolAsync(&memory, std::max<size_t>(bytes, 1), pool_, own_stream_->native()));
  status.Update(own_stream_->Wait());
  COFACTOR_RETURN_IF_ERROR(status);
  return memory;
}

void CudaProvider::Release(void* memory, size_t /*bytes*/) {
  const DeviceScope scope(index_);
  QueuedWork::AllPrecedeWorkOn(index_, own_stream_->native());
  cudaFreeAsync(memory, own_stream_->native());
}

absl::Status CudaProvider::Copy(void* target, const void* source, size_t bytes) {
  return own_stream_->Run([&] { return own_stream_->Copy(target, source, bytes); }, {});
}

absl::Status CudaProvider::WaitUntilIdle() {
  const DeviceScope scope(index_);
  return Check(cudaDeviceSynchronize());
}

absl::Status CudaProvider::WaitFor(void* stream) {
  const DeviceScope scope(index_);
  return Check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)));
}

bool CudaProvider::IsCapturing(void* stream) {
  if (stream == nullptr) return false;  // the default stream cannot be captured
  const DeviceScope scope(index_);
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  return Check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status)).ok() &&
         status != cudaStreamCaptureStatusNone;
}

absl::Status CudaProvider::Query(absl::FunctionRef<absl::Status(CudaStream&)> ask) {
  const std::scoped_lock lock(query_mutex_);
  return own_stream_->Run([&] { return ask(*own_stream_); }, {});
}

}  // namespace cofactor::cuda
