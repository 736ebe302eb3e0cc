// Tensors on the command line: inputs, outputs, and literals such as [[1,4],[2,3]].
#pragma once

#include "cofactor/runtime/graph/graph.h"

namespace cofactor::command {

// Each of `specs` is [NAME=]FILE.npy, [NAME=]FILE.pb, [NAME=]LITERAL or FILE.npz.
absl::StatusOr<NamedTensors> ReadInputs(const Graph& graph, const std::vector<std::string>& specs);

// Each of `dims` is NAME=SIZE.
absl::StatusOr<std::map<std::string, int64_t>> ParseDims(const std::vector<std::string>& dims);

// Adds seeded values for the inputs that are missing. A named dimension has the size that a given
// input or one of `dims` (NAME=SIZE) has for it, or else `default_size`.
absl::Status InventInputs(const Graph& graph, const std::vector<std::string>& dims,
                          int64_t default_size, NamedTensors& inputs);

absl::Status PrintOutputs(const Graph& graph, std::span<const Tensor> outputs);

// Refuses, before any work is done, a path that cannot take the outputs.
absl::Status CheckOutputPath(const Graph& graph, const std::string& path);

// To a .npz file, a .npy file, or a folder of output_N.pb.
absl::Status SaveOutputs(const Graph& graph, std::span<const Tensor> outputs,
                         const std::string& path);

// Reads "[[1., 4.], [2, -3e0]]" as `dtype`. An error says at which character it arose.
absl::StatusOr<Tensor> ParseLiteral(std::string_view text, DType dtype);

// With the fewest digits that give each number back. Of a large tensor, only the edges are shown.
absl::StatusOr<std::string> FormatTensor(const Tensor& tensor);

}  // namespace cofactor::command
