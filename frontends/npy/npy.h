// NumPy's .npy and .npz files. NumPy has no bfloat16, so that is saved as float32, which is exact.
#pragma once

#include <filesystem>

#include "cofactor/runtime/tensor/tensor.h"

namespace cofactor {

// Any version, byte order and element order. Pickled objects, strings and records are refused.
absl::StatusOr<Tensor> LoadNpy(const std::filesystem::path& path);
absl::StatusOr<NamedTensors> LoadNpz(const std::filesystem::path& path);

// The file appears whole or not at all.
absl::Status SaveNpy(const Tensor& tensor, const std::filesystem::path& path);
absl::Status SaveNpz(const NamedTensors& tensors, const std::filesystem::path& path);

}  // namespace cofactor
