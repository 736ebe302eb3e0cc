// The inputs of a run, from the command line.
#pragma once

#include "cofactor/runtime/graph/graph.h"

namespace cofactor::command {

// Each of `specs` is [NAME=]FILE.npy, [NAME=]FILE.pb, [NAME=]LITERAL or FILE.npz.
absl::StatusOr<NamedTensors> ReadInputs(const Graph& graph, const std::vector<std::string>& specs);

// Adds seeded values for the inputs that are missing. A named dimension has the size that a given
// input or one of `dims` (NAME=SIZE) has for it, or else `default_size`.
absl::Status InventInputs(const Graph& graph, const std::vector<std::string>& dims,
                          int64_t default_size, NamedTensors& inputs);

}  // namespace cofactor::command
