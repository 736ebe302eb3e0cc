// The library that generated C draws on: the files ops/<family>/c/routines.c.in. A routine is
// written once for all element types, and a model gets only the copies that it calls.
//
//   @ float complex                               the types that the routines below it take
//   static @T twice@T(@T x) { return add@T(x, x); }
//
// @T is the element type, @R the type of its parts, and @U an unsigned type that is as wide, or as
// int. After a name they are a suffix, and call the first routine of that name for that type. If
// there is none, the name is a function of <math.h>. A routine ends with the first line that is not
// indented, and that ends with } or ;.
#pragma once

#include <span>

#include "absl/container/flat_hash_set.h"
#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor::c {

// Such as "f32".
std::string SuffixOf(DType dtype);

class Routines {
 public:
  // Fills in the types of some C, and defines the routines that it calls.
  std::string Expand(std::string_view text, DType dtype);

  // Each after those that it calls.
  const std::string& definitions() const { return definitions_; }

 private:
  std::string Use(std::string_view routine, DType dtype);

  absl::flat_hash_set<std::string> defined_;
  std::string definitions_;
};

// Those files, which the build puts into the library.
std::span<const std::string_view> RoutineFiles();

}  // namespace cofactor::c
