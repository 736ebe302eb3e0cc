// The outputs of a run, to the terminal or to files.
#pragma once

#include <span>

#include "cofactor/runtime/graph/graph.h"

namespace cofactor::command {

absl::Status PrintOutputs(const Graph& graph, std::span<const Tensor> outputs);

// Refuses, before any work is done, a path that cannot take the outputs.
absl::Status CheckOutputPath(const Graph& graph, const std::string& path);

// To a .npz file, a .npy file, or a folder of output_N.pb.
absl::Status SaveOutputs(const Graph& graph, std::span<const Tensor> outputs,
                         const std::string& path);

}  // namespace cofactor::command
