// Lines of C, and how types, numbers and comments are spelled in them.
#pragma once

#include "absl/container/flat_hash_set.h"
#include "cofactor/runtime/tensor/tensor.h"

namespace cofactor::c {

class Code {
 public:
  // Indents each line by the braces around it, and breaks a long one after a comma.
  void Add(std::string_view lines);
  // Any text, which stays text.
  void Comment(std::string_view text);

  // Outside the comments.
  bool Mentions(std::string_view identifier) const { return identifiers_.contains(identifier); }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t depth_ = 1;
  absl::flat_hash_set<std::string> identifiers_;
};

// In ASCII, with nothing that could end a comment or a line.
std::string Escaped(std::string_view text);

// A bool is a byte, and a complex number is two of its real type.
std::string_view TypeName(DType dtype);

// With the fewest digits that give its bits back.
std::string Literal(double number, DType dtype);

// The elements of a tensor on the CPU, with commas between them.
std::string Literals(const Tensor& tensor);

}  // namespace cofactor::c
