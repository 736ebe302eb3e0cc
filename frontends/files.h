// Reading files, and writing them so that they appear whole or not at all. Errors name the path.
#pragma once

#include <cstdio>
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

// A regular file, as a source of bytes for ReadTensor.
class InputFile {
 public:
  static absl::StatusOr<InputFile> Open(const Path& path, size_t offset = 0);

  // From the offset on.
  size_t size() const { return size_; }
  absl::Status operator()(char* memory, size_t count) const;

 private:
  std::unique_ptr<FILE, int (*)(FILE*)> file_{nullptr, std::fclose};
  size_t size_ = 0;
};

// Any file, also a pipe, of less than 2 GiB: protobuf reads no more.
absl::StatusOr<std::string> ReadFile(const Path& path);

// Writes the pieces one after another, with no care for what was there.
absl::Status WriteFile(const Path& path, std::initializer_list<std::string_view> pieces);

// `make` creates a file or a folder beside `path`, which then takes its place. If `path` is a
// folder already, the new folder's files are moved into it and its others stay.
absl::Status ReplaceAtomically(const Path& path, absl::FunctionRef<absl::Status(const Path&)> make);

}  // namespace cofactor
