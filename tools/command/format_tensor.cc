#include <charconv>

#include "tensors.h"

namespace cofactor::command {
namespace {

constexpr int64_t kMaxElementsShown = 1000;
constexpr int64_t kEdgeItems = 3;

template <class T>
std::string Spell(T x) {
  if constexpr (std::is_same_v<T, bool>) {
    return x ? "true" : "false";
  } else if constexpr (kComplexTypes.Has(DTypeOf<T>())) {
    return Spell(x.real()) + (x.imag() < 0 ? "-" : "+") + Spell(std::abs(x.imag())) + "j";
  } else {
    std::array<char, 32> digits{};
    const std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), x).ptr);
    return text == "-nan" ? "nan" : text;
  }
}

template <class T>
void AppendAxis(std::span<const T> elements, const Shape& shape, size_t axis, std::string& text) {
  if (axis == shape.size()) {
    text += Spell(elements[0]);
    return;
  }
  const int64_t size = shape[axis];
  const std::string separator =
      axis + 1 == shape.size() ? ", " : ",\n" + std::string(axis + 1, ' ');
  text += '[';
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) text += separator;
    if (i == kEdgeItems && size > 2 * kEdgeItems && Product(shape) > kMaxElementsShown) {
      text += "..." + separator;
      i = size - kEdgeItems;
    }
    const size_t stride = elements.size() / size;
    AppendAxis(elements.subspan(i * stride, stride), shape, axis + 1, text);
  }
  text += ']';
}

}  // namespace

absl::StatusOr<std::string> FormatTensor(const Tensor& tensor) {
  if (tensor.size() == 0) return "[]";
  DType shown = kHalfTypes.Has(tensor.dtype()) ? kFloat32 : tensor.dtype();
  if (kIntegerTypes.Has(shown) && shown != kUint64) shown = kInt64;
  COFACTOR_ASSIGN_OR_RETURN(const Tensor host, tensor.As(shown));
  std::string text;
  Types<float, double, std::complex<float>, std::complex<double>, int64_t, uint64_t, bool>::ForEach(
      [&]<class T>() {
        if (DTypeOf<T>() == shown) AppendAxis<T>(host.values<T>(), host.shape(), 0, text);
      });
  return text;
}

}  // namespace cofactor::command
