#pragma once

#include <string>
#include <vector>

#include "cofactor/runtime/status.h"
#include "onnx/onnx_pb.h"

namespace cofactor {

// What messages call a node: its name, or else that of its first output.
std::string LabelOf(const onnx::NodeProto& node);

// The nodes, each after those that it reads, and otherwise in the file's order. A cycle is an error
// that names a node on it.
absl::StatusOr<std::vector<const onnx::NodeProto*>> SortNodes(const onnx::GraphProto& graph);

}  // namespace cofactor
