#include "as_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (const auto tensor = cofactor::LoadNpy(AsFile(data, size)); tensor.ok()) ReadElements(*tensor);
  return 0;
}
