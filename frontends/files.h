// Reading files, and writing them so that they appear whole or not at all. Errors name the path.
#pragma once

#include <filesystem>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "cofactor/runtime/status.h"

namespace cofactor {

using Path = std::filesystem::path;

// In any case of letters; `extension` has its dot.
inline bool HasExtension(const Path& path, std::string_view extension) {
  return absl::EndsWithIgnoreCase(path.native(), extension);
}

absl::StatusOr<std::string> ReadFile(const Path& path);

// Writes the pieces one after another, with no care for what was there.
absl::Status WriteFile(const Path& path, std::initializer_list<std::string_view> pieces);

// `make` creates a file or a folder beside `path`, which then takes its place. If `path` is a
// folder already, the new folder's files are moved into it and its others stay.
absl::Status ReplaceAtomically(const Path& path, absl::FunctionRef<absl::Status(const Path&)> make);

}  // namespace cofactor
