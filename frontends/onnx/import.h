#pragma once

#include "cofactor/frontends/files.h"
#include "cofactor/frontends/onnx/onnx.h"
#include "cofactor/frontends/onnx/tensor_proto.h"
#include "cofactor/runtime/graph/graph.h"
#include "cofactor/runtime/session/session_options.h"
#include "onnx/onnx_pb.h"

namespace cofactor {

// `file` is where the model came from, if anywhere.
absl::StatusOr<Graph> ImportModel(const onnx::ModelProto& model, const std::optional<Path>& file,
                                  const WarningHandler& on_warning);

// The message in a binary or .onnxtxt file, as it is written there.
absl::StatusOr<onnx::ModelProto> ReadModel(const Path& path);

ModelFacts FactsOf(const onnx::ModelProto& model);

}  // namespace cofactor
