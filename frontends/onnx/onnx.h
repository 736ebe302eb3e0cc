// ONNX models, and tensors in .pb files.
#pragma once

#include <filesystem>

#include "cofactor/runtime/graph/graph.h"
#include "cofactor/runtime/session/session_options.h"

namespace cofactor {

// A binary model, with external data if it has any, or ONNX's text syntax if the name ends in
// .onnxtxt. Operators that are not supported are all named in one error.
absl::StatusOr<Graph> LoadOnnx(const std::filesystem::path& path,
                               const WarningHandler& on_warning = {});
// The bytes of a binary model that has no external data.
absl::StatusOr<Graph> ParseOnnx(std::string_view bytes, const WarningHandler& on_warning = {});
// A model in ONNX's text syntax.
absl::StatusOr<Graph> ParseOnnxText(std::string_view text, const WarningHandler& on_warning = {});

struct ExportOptions {
  // Writes only standard ONNX and com.microsoft::Inverse, or names the nodes that prevent it.
  bool strict = false;
  // Puts each part that ONNX Runtime cannot run into one node, which libcofactor_onnxruntime runs.
  // Cofactor does not read such a node.
  bool for_onnxruntime = false;
};

// The bytes of a binary model.
absl::StatusOr<std::string> SerializeOnnx(const absl::StatusOr<Graph>& graph,
                                          const ExportOptions& options = {});
// A binary model. This and the files below appear whole or not at all.
absl::Status SaveOnnx(const absl::StatusOr<Graph>& graph, const std::filesystem::path& path,
                      const ExportOptions& options = {});

absl::StatusOr<Tensor> LoadTensorProto(const std::filesystem::path& path);
absl::Status SaveTensorProto(const Tensor& tensor, const std::string& name,
                             const std::filesystem::path& path);

}  // namespace cofactor
