#include "cofactor/frontends/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <sstream>

namespace cofactor {
namespace {

namespace fs = std::filesystem;

absl::Status ReadError(const Path& path, int code) {
  return absl::NotFoundError(
      absl::StrCat("cannot read ", path.string(), ": ", std::strerror(code)));
}

absl::Status WriteError(std::error_code error) {
  const bool full = error == std::errc::no_space_on_device || error == std::errc::file_too_large;
  return {full ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInvalidArgument,
          error.message()};
}

// A file that is replaced hands on its mode.
void Replace(const Path& made, const Path& target) {
  if (fs::is_regular_file(target)) fs::permissions(made, fs::status(target).permissions());
  fs::rename(made, target);
}

absl::Status MoveIntoPlace(const Path& made, const Path& target) {
  try {
    if (fs::is_directory(made) && fs::is_directory(target)) {
      for (const Path& file : std::vector<Path>(fs::directory_iterator(made), {}))
        Replace(file, target / file.filename());
    } else {
      Replace(made, target);
    }
    return absl::OkStatus();
  } catch (const fs::filesystem_error& error) {
    return WriteError(error.code());
  }
}

}  // namespace

absl::StatusOr<InputFile> InputFile::Open(const Path& path, size_t offset) {
  std::error_code error;
  const size_t size = fs::file_size(path, error);
  if (error) return ReadError(path, error.value());
  offset = std::min(offset, size);
  InputFile input;
  input.size_ = size - offset;
  input.file_.reset(std::fopen(path.c_str(), "rb"));
  if (!input.file_ || std::fseek(input.file_.get(), static_cast<int64_t>(offset), SEEK_SET) != 0)
    return ReadError(path, errno);
  return input;
}

absl::Status InputFile::operator()(char* memory, size_t count) const {
  if (std::fread(memory, 1, count, file_.get()) == count) return absl::OkStatus();
  return Invalid("it cannot be read to its end");
}

absl::StatusOr<std::string> ReadFile(const Path& path) {
  std::ifstream file(path, std::ios::binary);
  file.peek();  // a folder opens, but cannot be read
  if (file.fail()) return ReadError(path, errno);
  if (std::error_code no_size; fs::file_size(path, no_size) > INT32_MAX && !no_size)
    return Invalid(path.string(), ": ONNX's format holds at most 2 GiB in one file");
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

absl::Status WriteFile(const Path& path, std::initializer_list<std::string_view> pieces) {
  std::ofstream file(path, std::ios::binary);
  for (const std::string_view piece : pieces) file << piece;
  if (file.is_open()) file.close();
  return file ? absl::OkStatus() : WriteError({errno, std::generic_category()});
}

absl::Status ReplaceAtomically(const Path& path,
                               absl::FunctionRef<absl::Status(const Path&)> make) {
  static std::atomic<int> counter = 0;
  std::error_code error;
  Path target = fs::weakly_canonical(path, error);  // a symbolic link is followed, not replaced
  if (!target.has_filename()) target = target.parent_path();
  absl::Status status = error ? WriteError(error) : absl::OkStatus();
  if (fs::is_other(target, error)) status = Invalid("it is not a regular file");
  const Path folder = fs::is_directory(target, error) ? target : target.parent_path();
  const Path temporary = folder / absl::StrCat(".cofactor-", getpid(), "-", counter++, ".tmp");
  // In a folder that only we can read, since what it replaces may be private.
  if (status.ok() && mkdir(temporary.c_str(), S_IRWXU) != 0)
    status = WriteError({errno, std::generic_category()});
  if (status.ok()) status = make(temporary / "new");
  if (status.ok()) status = MoveIntoPlace(temporary / "new", target);
  fs::remove_all(temporary, error);
  return Annotate(status, "cannot write " + path.string());
}

}  // namespace cofactor
