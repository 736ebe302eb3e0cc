// Compiled kernels, kept between processes in $COFACTOR_CACHE_DIR, or else in cofactor under
// $XDG_CACHE_HOME or ~/.cache. Whatever goes wrong with it only costs a compilation.
#pragma once

#include <optional>
#include <string>

namespace cofactor::fusion {

// `key` is all that the binary depends on.
std::optional<std::string> ReadCachedBinary(const std::string& key);
void WriteCachedBinary(const std::string& key, const std::string& binary);

}  // namespace cofactor::fusion
