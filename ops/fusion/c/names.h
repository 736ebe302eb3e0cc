// Turns a model's names, which may hold anything, into identifiers.
#pragma once

#include <string>

#include "absl/container/flat_hash_set.h"

namespace cofactor::c {

bool IsOfIdentifier(char character);

// Its letters and digits, with one underscore for each run of anything else.
std::string AsIdentifier(std::string_view name);

// Whether C, C++ or a standard header may have a meaning for it, so that no function can have it.
bool IsTakenByC(std::string_view identifier);

// The identifiers of one scope.
class Names {
 public:
  // An identifier that is as close to `wish` as C allows, and was not given out before.
  std::string Take(std::string_view wish);
  void Reserve(std::string identifier) { taken_.insert(std::move(identifier)); }

 private:
  absl::flat_hash_set<std::string> taken_;
};

}  // namespace cofactor::c
