#include "as_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  cofactor::SetMemoryLimit(64 << 20);
  const auto tensors = cofactor::LoadNpz(AsFile(data, size));
  for (const auto& [name, tensor] : tensors.value_or(cofactor::NamedTensors()))
    ReadElements(tensor);
  return 0;
}
