#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "cofactor/ops/fusion/cuda/compile.h"

namespace cofactor::fusion {
namespace {

std::string Digest(std::string_view bytes) {
  return absl::StrCat(absl::Hex(std::hash<std::string_view>()(bytes), absl::kZeroPad16));
}

// Empty if there is nowhere to keep it.
std::filesystem::path PathOf(const std::string& key) {
  for (const auto& [variable, below] : {std::pair("COFACTOR_CACHE_DIR", ""),
                                        {"XDG_CACHE_HOME", "cofactor"},
                                        {"HOME", ".cache/cofactor"}}) {
    const char* const folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0')
      return std::filesystem::path(folder) / below / (Digest(key) + ".kernel");
  }
  return {};
}

// A file is this, and then the binary. So a damaged one is not used, nor one for another key.
std::string HeadOf(const std::string& key, std::string_view binary) {
  return Digest(absl::StrCat(key, binary));
}

// Removes the binaries that were used longest ago, until the rest fit the limit. Another process
// may be doing the same.
void Trim(const std::filesystem::path& folder) {
  constexpr uintmax_t kMaxBytes = uintmax_t{256} << 20;
  std::error_code error;
  std::multimap<std::filesystem::file_time_type, std::filesystem::path, std::greater<>> by_age;
  for (std::filesystem::directory_iterator file(folder, error), end; file != end;
       file.increment(error)) {
    if (file->path().extension() == ".kernel")
      by_age.emplace(file->last_write_time(error), file->path());
  }
  uintmax_t total = 0;
  for (const auto& [time, path] : by_age) {
    const uintmax_t bytes = std::filesystem::file_size(path, error);
    total += error ? 0 : bytes;
    if (total > kMaxBytes) std::filesystem::remove(path, error);
  }
}

}  // namespace

std::optional<std::string> ReadCachedBinary(const std::string& key) {
  const std::string file =
      (std::ostringstream() << std::ifstream(PathOf(key), std::ios::binary).rdbuf()).str();
  std::string binary = file.substr(std::min(file.size(), Digest("").size()));
  if (!file.starts_with(HeadOf(key, binary))) return std::nullopt;
  std::error_code ignored;
  std::filesystem::last_write_time(PathOf(key), std::chrono::file_clock::now(), ignored);
  return binary;
}

void WriteCachedBinary(const std::string& key, const std::string& binary) {
  const std::filesystem::path path = PathOf(key);
  if (path.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  const std::string partial = absl::StrCat(path.string(), ".", std::random_device()());
  if (std::ofstream(partial, std::ios::binary) << HeadOf(key, binary) << binary << std::flush)
    std::filesystem::rename(partial, path, ignored);
  std::filesystem::remove(partial, ignored);
  Trim(path.parent_path());
}

}  // namespace cofactor::fusion
