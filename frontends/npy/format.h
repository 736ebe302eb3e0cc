// The bytes of a .npy file, which are also those of a member of a .npz file.
#pragma once

#include <string>

#include "cofactor/runtime/tensor.h"

namespace cofactor {

absl::StatusOr<Tensor> ParseNpy(std::string_view bytes);

// The file is the header, and then the bytes of the data.
struct NpyParts {
  std::string header;
  Tensor data;
};

absl::StatusOr<NpyParts> EncodeNpy(const Tensor& tensor);

}  // namespace cofactor
