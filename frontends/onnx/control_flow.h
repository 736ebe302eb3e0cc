// Turns ONNX's If, Loop and Scan into ours.
#pragma once

#include "cofactor/frontends/onnx/translate.h"
#include "onnx/onnx_pb.h"

namespace cofactor {

struct FileSubgraph {
  const onnx::GraphProto* proto = nullptr;
  // Adds its nodes to the builder, which takes any mistake, and returns its outputs.
  GraphBuilder::Body read;
};

using FileSubgraphs = std::map<std::string, FileSubgraph>;

inline bool IsControlFlow(std::string_view domain, std::string_view op) {
  if (domain == kTransformDomain) return op == "Vmap";
  return domain.empty() && (op == "If" || op == "Loop" || op == "Scan");
}

absl::StatusOr<std::vector<Value>> TranslateControlFlow(FileNode node,
                                                        const FileSubgraphs& subgraphs);

}  // namespace cofactor
