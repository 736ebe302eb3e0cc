#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "cofactor/frontends/raw_tensor.h"
#include "cofactor/runtime/tensor/limits.h"
#include "tensors.h"

namespace cofactor::command {
namespace {

class LiteralParser {
 public:
  LiteralParser(std::string_view text, DType dtype) : text_(text), dtype_(dtype) {}

  absl::StatusOr<Tensor> Parse() {
    // The first brackets give the rank, and the first list at each depth its size.
    const std::string_view opening = text_.substr(0, text_.find_first_not_of("[ \t\r\n"));
    shape_.assign(std::ranges::count(opening, '['), -1);
    if (shape_.size() > kMaxRank)
      return Error("the lists are nested more than ", kMaxRank, " deep");
    COFACTOR_RETURN_IF_ERROR(ParseItem(0));
    if (Peek() != '\0') return Error("there is more after the end");
    return TensorFromBytes(dtype_, shape_, bytes_);
  }

 private:
  template <class... Parts>
  absl::Status Error(const Parts&... why) const {
    return Invalid("at character ", at_ + 1, " of the literal: ", why...);
  }

  char Peek() {
    while (at_ < text_.size() && absl::ascii_isspace(text_[at_])) ++at_;
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool Take(char c) {
    const bool found = Peek() == c;
    if (found) ++at_;
    return found;
  }

  absl::Status ParseItem(size_t depth) {
    if (Peek() == '\0') return Error("it ends too early");
    if ((Peek() == '[') != (depth < shape_.size()))
      return Error("it is ragged: expected ", Peek() == '[' ? "a number" : "a list");
    if (!Take('[')) return ParseNumber();
    int64_t count = 0;
    for (; Peek() != ']'; ++count) {
      COFACTOR_RETURN_IF_ERROR(ParseItem(depth + 1));
      if (!Take(',') && Peek() != ']') return Error("expected , or ]");
    }
    if (shape_[depth] < 0) shape_[depth] = count;
    if (count != shape_[depth])
      return Error("it is ragged: this list has length ", count, ", and the first ", shape_[depth]);
    ++at_;
    return absl::OkStatus();
  }

  absl::Status ParseNumber() {
    std::string_view word = text_.substr(at_, text_.find_first_of(",[]", at_) - at_);
    word = absl::StripTrailingAsciiWhitespace(word);
    if (!kComplexTypes.Has(dtype_)) word = word.substr(0, word.find_first_of(" \t\r\n"));
    for (const std::string& part : PartsOf(word)) COFACTOR_RETURN_IF_ERROR(AppendPart(part, word));
    at_ += word.size();
    return absl::OkStatus();
  }

  // For a complex type, the real and imaginary parts of 1+2j, (1 - 2j), 2j, -j or 1.
  std::vector<std::string> PartsOf(std::string_view word) const {
    if (!kComplexTypes.Has(dtype_)) return {std::string(word)};
    if (word.starts_with('(') && word.ends_with(')')) word = word.substr(1, word.size() - 2);
    word = absl::StripAsciiWhitespace(word);
    if (!absl::EndsWithIgnoreCase(word, "j")) return {std::string(word), "0"};
    word.remove_suffix(1);
    size_t sign = word.find_last_of("+-");
    if (sign != word.npos && sign > 0 && absl::ascii_tolower(word[sign - 1]) == 'e')
      sign = word.find_last_of("+-", sign - 1);
    if (sign == word.npos) return {"0", word.empty() ? "1" : std::string(word)};
    const std::string_view digits = absl::StripLeadingAsciiWhitespace(word.substr(sign + 1));
    return {sign == 0 ? "0" : std::string(word.substr(0, sign)),
            absl::StrCat(word.substr(sign, 1), digits.empty() ? "1" : digits)};
  }

  absl::Status AppendPart(std::string_view part, std::string_view word) {
    const bool inexact = kInexactTypes.Has(dtype_);
    const std::optional<Tensor> wide = inexact ? Real(part) : Whole(part);
    if (!wide) return Error("\"", word, "\" is not a value of ", NameOf(dtype_));
    COFACTOR_ASSIGN_OR_RETURN(const Tensor narrow, wide->As(RealTypeOf(dtype_)));
    COFACTOR_ASSIGN_OR_RETURN(const Tensor before, wide->As(kFloat64));
    COFACTOR_ASSIGN_OR_RETURN(const Tensor after, narrow.As(kFloat64));
    const double given = before.values<double>()[0];
    const double kept = after.values<double>()[0];
    if (inexact ? std::isinf(kept) && !absl::StrContainsIgnoreCase(part, "inf") : kept != given)
      return Error(word, " is out of the range of ", NameOf(dtype_));
    bytes_ += BytesOf(narrow);
    return absl::OkStatus();
  }

  static std::optional<Tensor> Real(std::string_view word) {
    double real = 0;
    return absl::SimpleAtod(word, &real) ? std::optional(Tensor::Scalar(real)) : std::nullopt;
  }

  // Integers do not go through a double, which would lose the digits of large ones.
  static std::optional<Tensor> Whole(std::string_view word) {
    if (absl::EqualsIgnoreCase(word, "true")) return Tensor::Scalar(true);
    if (absl::EqualsIgnoreCase(word, "false")) return Tensor::Scalar(false);
    if (int64_t whole = 0; absl::SimpleAtoi(word, &whole)) return Tensor::Scalar(whole);
    if (uint64_t whole = 0; absl::SimpleAtoi(word, &whole)) return Tensor::Scalar(whole);
    double real = 0;
    const bool exact =
        absl::SimpleAtod(word, &real) && real == std::trunc(real) && std::abs(real) < 0x1p53;
    return exact ? std::optional(Tensor::Scalar(real)) : std::nullopt;
  }

  std::string_view text_;
  DType dtype_;
  size_t at_ = 0;
  Shape shape_;
  std::string bytes_;
};

}  // namespace

absl::StatusOr<Tensor> ParseLiteral(std::string_view text, DType dtype) {
  return LiteralParser(text, dtype).Parse();
}

}  // namespace cofactor::command
