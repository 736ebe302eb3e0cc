// What is done to a whole model before its nodes are read.
#pragma once

#include "absl/functional/function_ref.h"
#include "cofactor/runtime/status.h"
#include "onnx/onnx_pb.h"

namespace cofactor {

// Checks its opsets, takes the two steps below, and brings lists of strings, the Gradient operator
// and the files of earlier releases into the form that the translators read.
absl::Status PrepareModel(onnx::ModelProto& model);

// Replaces each call of a model-local function by its body. An operator that is supported goes
// before a function with its name.
absl::Status InlineFunctions(onnx::ModelProto& model);

// One error that lists every operator, attribute and element type that is not supported.
absl::Status CheckSupport(onnx::ModelProto& model);

// Calls `visit` for each graph among the attributes of a node.
void ForEachSubgraph(onnx::NodeProto& node, absl::FunctionRef<void(onnx::GraphProto&)> visit);

// The standard domain is "", though a file may write it out.
std::string_view ShortDomain(const std::string& written);

// The version that is imported of a domain, or 0.
int64_t VersionOf(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& opsets,
                  std::string_view domain);

// What messages call a node: its name, or else that of its first output.
std::string LabelOf(const onnx::NodeProto& node);

// The nodes, each after those that it reads, and otherwise in the file's order. A cycle is an error
// that names a node on it.
absl::StatusOr<std::vector<const onnx::NodeProto*>> SortNodes(const onnx::GraphProto& graph);

}  // namespace cofactor
