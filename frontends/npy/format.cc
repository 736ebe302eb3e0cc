#include "cofactor/frontends/npy/format.h"

#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cofactor/frontends/raw_tensor.h"
#include "cofactor/runtime/cpu/strided_loop.h"
#include "cofactor/runtime/kernel/make_strided.h"

namespace cofactor {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

// "f4" for float32: NumPy's letter for the kind is the first of our name.
std::string TypeCode(DType dtype) {
  return absl::StrCat(NameOf(dtype).substr(0, 1), SizeOf(dtype));
}

// The text after `key` in the header, which is a Python dict with its spaces and quotes removed.
absl::StatusOr<std::string_view> Field(std::string_view header, std::string_view key,
                                       char terminator) {
  const size_t at = header.find(key);
  if (at == std::string_view::npos) return Invalid("its header lacks \"", key, "\"");
  header.remove_prefix(at + key.size());
  return header.substr(0, std::min(header.find(terminator), header.find('}')));
}

absl::StatusOr<DType> ParseType(std::string_view description) {
  if (description == "|O") return Invalid("it holds pickled Python objects, which are refused");
  for (const DType dtype : kAllTypes.List()) {
    if (dtype != kBFloat16 && !description.empty() && description.substr(1) == TypeCode(dtype))
      return dtype;
  }
  return Unsupported("its element type \"", description, "\" is not supported");
}

absl::StatusOr<Shape> ParseShape(std::string_view text) {
  Shape shape;
  for (const std::string_view size : absl::StrSplit(text, ',', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &shape.emplace_back()))
      return Invalid("its shape (", text, ") is malformed");
  }
  return shape;
}

void SwapBytes(const Tensor& tensor) {
  const size_t word = SizeOf(tensor.dtype()) / (kComplexTypes.Has(tensor.dtype()) ? 2 : 1);
  auto* const bytes = static_cast<char*>(tensor.data());
  for (size_t at = 0; at < tensor.bytes(); at += word) std::reverse(bytes + at, bytes + at + word);
}

absl::StatusOr<Tensor> FromFortranOrder(const Tensor& stored) {
  const Shape& shape = stored.shape();
  Shape strides = StridesOf(Shape(shape.rbegin(), shape.rend()));
  std::ranges::reverse(strides);
  COFACTOR_ASSIGN_OR_RETURN(const auto walk, MakeStrided<1>(shape, {strides}));
  COFACTOR_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(stored.dtype(), shape));
  const size_t size = SizeOf(stored.dtype());
  ForEachRun(walk, 0, walk.count, [&](Index position, auto offsets, Index length) {
    for (Index i = 0; i < length; ++i) {
      BytesOf(stored).copy(static_cast<char*>(result.data()) + (position + i) * size, size,
                           (offsets[0] + i * walk.inner_stride(0)) * size);
    }
  });
  return result;
}

// Leaves in `size` the bytes that follow the header.
absl::StatusOr<std::string> ReadHeader(size_t& size, ReadBytes read) {
  constexpr size_t kMaxHeaderBytes = 1 << 16;
  const auto take = [&](size_t count) -> absl::StatusOr<std::string> {
    if (count > size) return Invalid("the file is cut off in its header");
    size -= count;
    std::string bytes(count, '\0');
    COFACTOR_RETURN_IF_ERROR(read(bytes.data(), count));
    return bytes;
  };
  COFACTOR_ASSIGN_OR_RETURN(const std::string magic, take(std::min(size, kMagic.size())));
  if (magic.starts_with("PK"))
    return Invalid("it is a zip archive, such as a .npz file, not a .npy file");
  if (magic != kMagic) return Invalid("it is not a .npy file");
  COFACTOR_ASSIGN_OR_RETURN(const std::string versions, take(2));
  const int version = static_cast<unsigned char>(versions[0]);
  if (version < 1 || version > 3)
    return Unsupported("version ", version, " of the .npy format is not supported");
  COFACTOR_ASSIGN_OR_RETURN(const std::string length_bytes, take(version == 1 ? 2 : 4));
  uint32_t length = 0;
  length_bytes.copy(reinterpret_cast<char*>(&length), sizeof(length));
  if (length > kMaxHeaderBytes)
    return Invalid("its header has ", length, " bytes, and the limit is ", kMaxHeaderBytes);
  return take(length);
}

}  // namespace

absl::StatusOr<Tensor> ReadNpy(size_t size, ReadBytes read) {
  COFACTOR_ASSIGN_OR_RETURN(std::string header, ReadHeader(size, read));
  std::erase_if(header, [](char c) { return absl::ascii_isspace(c) || c == '\'' || c == '"'; });
  COFACTOR_ASSIGN_OR_RETURN(const std::string_view description, Field(header, "descr:", ','));
  COFACTOR_ASSIGN_OR_RETURN(const std::string_view fortran_order,
                            Field(header, "fortran_order:", ','));
  COFACTOR_ASSIGN_OR_RETURN(const std::string_view sizes, Field(header, "shape:(", ')'));
  if (fortran_order != "True" && fortran_order != "False")
    return Invalid("its fortran_order is \"", fortran_order, "\", and not True or False");
  COFACTOR_ASSIGN_OR_RETURN(const DType dtype, ParseType(description));
  COFACTOR_ASSIGN_OR_RETURN(const Shape shape, ParseShape(sizes));
  COFACTOR_ASSIGN_OR_RETURN(Tensor tensor, ReadTensor(dtype, shape, size, read));
  if (description.starts_with('>')) SwapBytes(tensor);
  return fortran_order == "True" ? FromFortranOrder(tensor) : tensor;
}

absl::StatusOr<NpyParts> EncodeNpy(const Tensor& tensor) {
  if (!tensor.defined()) return Invalid("the tensor is undefined");
  COFACTOR_ASSIGN_OR_RETURN(const Tensor data,
                            tensor.As(tensor.dtype() == kBFloat16 ? kFloat32 : tensor.dtype()));
  std::string text =
      absl::StrCat("{'descr': '", SizeOf(data.dtype()) == 1 ? "|" : "<", TypeCode(data.dtype()),
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(data.shape(), ", "),
                   data.shape().size() == 1 ? "," : "", "), }");
  // The data starts at a multiple of 64 bytes, after the magic, the version, the length and a
  // newline.
  text.append(63 - (kMagic.size() + 4 + text.size()) % 64, ' ').push_back('\n');
  if (text.size() > UINT16_MAX) return Unsupported("the tensor has too many axes");
  const std::string version_and_length = {1, 0, static_cast<char>(text.size()),
                                          static_cast<char>(text.size() >> 8)};
  return NpyParts{absl::StrCat(kMagic, version_and_length, text), data};
}

}  // namespace cofactor
