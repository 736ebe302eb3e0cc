#pragma once

#include <filesystem>

#include "cofactor/ops/fusion/c/generate.h"

namespace cofactor {

// Writes the .c file at `path`, and the .h file beside it. After an error there is neither.
absl::Status SaveC(absl::StatusOr<Graph> model, const std::filesystem::path& path,
                   COptions options = {});

}  // namespace cofactor
