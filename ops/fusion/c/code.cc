#include "cofactor/ops/fusion/c/code.h"

#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "cofactor/ops/fusion/c/names.h"

namespace cofactor::c {

void Code::Add(std::string_view lines) {
  constexpr size_t kColumns = 96;
  for (std::string_view line : absl::StrSplit(lines, '\n', absl::SkipWhitespace())) {
    line = absl::StripAsciiWhitespace(line);
    for (std::string_view rest = line; !rest.empty();) {
      const size_t length = std::ranges::find_if_not(rest, IsOfIdentifier) - rest.begin();
      if (length > 0 && !absl::ascii_isdigit(rest[0])) identifiers_.emplace(rest.substr(0, length));
      rest.remove_prefix(std::max<size_t>(length, 1));
    }
    if (line.starts_with('}')) --depth_;
    size_t indent = 2 * depth_;
    for (size_t comma = 0; indent + line.size() > kColumns &&
                           (comma = line.rfind(", ", kColumns - std::min(indent, kColumns))) !=
                               std::string_view::npos;
         indent = 2 * depth_ + 4) {
      absl::StrAppend(&text_, std::string(indent, ' '), line.substr(0, comma + 1), "\n");
      line.remove_prefix(comma + 2);
    }
    absl::StrAppend(&text_, std::string(indent, ' '), line, "\n");
    if (line.ends_with('{')) ++depth_;
  }
}

void Code::Comment(std::string_view text) {
  absl::StrAppend(&text_, std::string(2 * depth_, ' '), "/* ", Escaped(text), " */\n");
}

std::string Escaped(std::string_view text) {
  std::string escaped;
  for (const char next : absl::StrReplaceAll(absl::CEscape(text), {{"\\\"", "\""}, {"\\'", "'"}})) {
    const std::string pair = {escaped.empty() ? ' ' : escaped.back(), next};
    if (pair == "*/" || pair == "/*" || pair == "??") escaped += '\\';
    escaped += next;
  }
  return escaped;
}

std::string_view TypeName(DType dtype) {
  switch (RealTypeOf(dtype)) {
    case kFloat32: return "float";
    case kFloat64: return "double";
    case kInt8: return "int8_t";
    case kInt16: return "int16_t";
    case kInt32: return "int32_t";
    case kInt64: return "int64_t";
    case kUint16: return "uint16_t";
    case kUint32: return "uint32_t";
    case kUint64: return "uint64_t";
    default: return "uint8_t";
  }
}

std::string Literal(double number, DType dtype) {
  const bool is_single = dtype == kFloat32;
  if (!std::isfinite(number)) {
    return absl::StrCat(std::signbit(number) ? "-" : "", is_single ? "" : "(double)",
                        std::isnan(number) ? "NAN" : "INFINITY");
  }
  std::array<char, 32> digits{};
  char* const first = digits.data();
  const std::string_view text(
      first, is_single ? std::to_chars(first, first + digits.size(), static_cast<float>(number)).ptr
                       : std::to_chars(first, first + digits.size(), number).ptr);
  return absl::StrCat(text, text.find_first_of(".e") == std::string_view::npos ? ".0" : "",
                      is_single ? "f" : "");
}

std::string Literals(const Tensor& tensor) {
  std::string text;
  const DType dtype = tensor.dtype() == kBool ? kUint8 : RealTypeOf(tensor.dtype());
  Types<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
        uint64_t>::ForEach([&]<class T>() {
    if (DTypeOf<T>() != dtype) return;
    for (const T x : std::span(static_cast<const T*>(tensor.data()), tensor.bytes() / sizeof(T))) {
      if (!text.empty()) text += ", ";
      if constexpr (std::is_floating_point_v<T>) {
        text += Literal(x, dtype);
      } else {
        text += std::cmp_equal(x, INT64_MIN) ? "INT64_MIN"
                                             : absl::StrCat(+x, std::is_signed_v<T> ? "" : "u");
      }
    }
  });
  return text;
}

}  // namespace cofactor::c
