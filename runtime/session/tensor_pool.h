#pragma once

#include "cofactor/runtime/tensor/tensor.h"

namespace cofactor {

// Keeps the memory of tensors that nobody holds any more, for later ones of the same size. So a run
// that repeats an earlier one allocates none. For one thread at a time.
class TensorPool {
 public:
  absl::StatusOr<Tensor> Take(DType dtype, const Shape& shape, Device device);

  // Whether no other tensor has its memory, but for one that a pool keeps.
  bool IsLastHolder(const Tensor& tensor) const;

  // Gives up the memory that others hold, and the rest too if that is more than `kept_bytes`.
  void Shrink(size_t kept_bytes);

 private:
  void DropIdleBeyond(size_t kept_bytes);

  std::vector<Tensor> blocks_;
};

}  // namespace cofactor
