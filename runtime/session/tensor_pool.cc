#include "cofactor/runtime/session/tensor_pool.h"

namespace cofactor {
namespace {

bool IsIdle(const Tensor& block) { return block.memory().use_count() == 1; }

}  // namespace

absl::StatusOr<Tensor> TensorPool::Take(DType dtype, const Shape& shape, Device device) {
  constexpr size_t kMaxBlocks = 512;
  constexpr size_t kMaxUselessBytes = size_t{16} << 20;
  COFACTOR_RETURN_IF_ERROR(CheckShape(shape));
  const size_t bytes = Product(shape) * SizeOf(dtype);
  for (const Tensor& block : blocks_) {
    if (IsIdle(block) && block.bytes() == bytes && block.device() == device)
      return Tensor::Wrap(dtype, shape, block.memory(), device);
  }
  DropIdleBeyond(blocks_.size() == kMaxBlocks ? 0 : kMaxUselessBytes);
  absl::StatusOr<Tensor> tensor = Tensor::Allocate(dtype, shape, device);
  if (!tensor.ok()) {
    DropIdleBeyond(0);
    tensor = Tensor::Allocate(dtype, shape, device);
  }
  if (tensor.ok() && blocks_.size() < kMaxBlocks) blocks_.push_back(*tensor);
  return tensor;
}

bool TensorPool::IsLastHolder(const Tensor& tensor) const {
  return tensor.memory().use_count() ==
         1 + std::ranges::count(blocks_, tensor.data(), &Tensor::data);
}

void TensorPool::Shrink(size_t kept_bytes) {
  std::erase_if(blocks_, std::not_fn(IsIdle));
  DropIdleBeyond(kept_bytes);
}

void TensorPool::DropIdleBeyond(size_t kept_bytes) {
  size_t idle_bytes = 0;
  for (const Tensor& block : blocks_) idle_bytes += IsIdle(block) ? block.bytes() : 0;
  if (idle_bytes >= kept_bytes) std::erase_if(blocks_, IsIdle);
}

}  // namespace cofactor
