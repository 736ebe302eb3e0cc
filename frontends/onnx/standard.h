// What ONNX's specification asks of a file that we write.
#pragma once

#include <onnx/onnx_pb.h>

#include "cofactor/runtime/graph/graph.h"

namespace cofactor {

inline constexpr int64_t kUsualOpset = 22;

// The usual opset, or a later one if that lacks the standard operator.
int64_t OpsetFor(const std::string& op);

// The same graph without internal operators, and with casts around each standard operator that does
// not take its real type.
absl::StatusOr<Graph> InFileTerms(const Graph& graph);

// ONNX's full check.
absl::Status CheckStandard(const onnx::ModelProto& model);

}  // namespace cofactor
