#include "cofactor/ops/fusion/cuda/disk_cache.h"

#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "absl/strings/str_cat.h"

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

}  // namespace

std::optional<std::string> ReadCachedBinary(const std::string& key) {
  const std::string file =
      (std::ostringstream() << std::ifstream(PathOf(key), std::ios::binary).rdbuf()).str();
  const std::string binary = file.substr(std::min(file.size(), Digest("").size()));
  return file.starts_with(HeadOf(key, binary)) ? std::optional(binary) : std::nullopt;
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
}

}  // namespace cofactor::fusion
