#pragma once

#include <mutex>

#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::cuda {

class CudaProvider final : public Provider {
 public:
  static absl::StatusOr<std::unique_ptr<Provider>> Create(int index);

  Device device() const override { return {DeviceKind::kCuda, index_}; }
  absl::Status Copy(void* target, const void* source, size_t bytes) override;
  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    return CudaStream::Create(index_);
  }
  absl::Status WaitUntilIdle() override;
  absl::Status WaitFor(void* stream) override;
  bool IsCapturing(void* stream) override;

  // The most shared memory that a block can ask for.
  int max_shared_bytes() const { return max_shared_bytes_; }

  // Lends a kernel factory a stream, to ask the libraries for the size of a workspace.
  absl::Status Query(absl::FunctionRef<absl::Status(CudaStream&)> ask);

 private:
  explicit CudaProvider(int index) : index_(index) {}

  // The driver refuses by itself what the GPU does not have.
  size_t installed_bytes() const override { return SIZE_MAX; }
  absl::StatusOr<void*> Acquire(size_t bytes) override;
  void Release(void* memory, size_t bytes) override;

  int index_;
  int max_shared_bytes_ = 0;
  cudaMemPool_t pool_ = nullptr;
  std::mutex query_mutex_;
  std::unique_ptr<CudaStream> own_stream_;  // orders the pool's allocations, and serves Query
};

inline CudaProvider& AsCuda(Provider& provider) { return static_cast<CudaProvider&>(provider); }

}  // namespace cofactor::cuda
