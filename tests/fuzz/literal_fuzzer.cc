// The first byte chooses the type. A small tensor that is printed must be read back the same.
#include "tensors.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using cofactor::command::FormatTensor;
  using cofactor::command::ParseLiteral;
  if (size == 0) return 0;
  const auto types = cofactor::kAllTypes.List();
  const cofactor::DType dtype = types[data[0] % types.size()];
  const auto tensor = ParseLiteral({reinterpret_cast<const char*>(data + 1), size - 1}, dtype);
  if (!tensor.ok()) return 0;
  const std::string text = FormatTensor(*tensor).value();
  if (text.find("...") != std::string::npos) return 0;
  if (FormatTensor(ParseLiteral(text, dtype).value()).value() != text) std::abort();
  return 0;
}
