// The bytes of a .npy file, which are also those of a member of a .npz file.
#pragma once

#include <string>

#include "cofactor/frontends/raw_tensor.h"

namespace cofactor {

// From a file of `size` bytes. The header is checked before any memory is taken for the data.
absl::StatusOr<Tensor> ReadNpy(size_t size, ReadBytes read);

// The file is the header, and then the bytes of the data.
struct NpyParts {
  std::string header;
  Tensor data;
};

absl::StatusOr<NpyParts> EncodeNpy(const Tensor& tensor);

}  // namespace cofactor
