// ONNX models, and tensors in .pb files.
#pragma once

#include <filesystem>

#include "cofactor/runtime/graph/graph.h"
#include "cofactor/runtime/session/session_options.h"

namespace cofactor {

// What a model's file says beside its graph.
struct ModelFacts {
  std::string producer;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  int64_t version = 0;
  std::map<std::string, std::string> metadata;
  // The initializers of floating-point or complex type, in the order of the file, but for state and
  // the statistics of BatchNormalization. A scalar one from another exporter is an error, since it
  // may be a literal.
  absl::StatusOr<std::vector<std::string>> trainable_weights;
};

// A binary model, with external data if it has any, or ONNX's text syntax if the name ends in
// .onnxtxt. Operators that are not supported are all named in one error.
absl::StatusOr<Graph> LoadOnnx(const std::filesystem::path& path,
                               const WarningHandler& on_warning = {}, ModelFacts* facts = nullptr);
// The bytes of a binary model that has no external data.
absl::StatusOr<Graph> ParseOnnx(std::string_view bytes, const WarningHandler& on_warning = {},
                                ModelFacts* facts = nullptr);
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
