// Runs a graph as generated C, in a program of its own.
#pragma once

#include "support/device_test.h"

namespace cofactor::testing {

// The command that compiles it, but for the warnings, all of which are errors.
inline constexpr std::string_view kQuickCompiler = COFACTOR_C_COMPILER " -O1";
inline constexpr std::string_view kSanitizingCompiler = COFACTOR_C_COMPILER
    " -O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all";

// Each array has exactly its size, and the workspace starts full of NaN. If the function fails, the
// error has the line of its header for that code.
absl::StatusOr<Tensors> RunAsC(const absl::StatusOr<Graph>& graph, const Tensors& inputs,
                               const COptions& options = {},
                               std::string_view compiler = kQuickCompiler);

}  // namespace cofactor::testing
