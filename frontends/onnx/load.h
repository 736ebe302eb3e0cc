#pragma once

#include "cofactor/frontends/files.h"
#include "onnx/onnx_pb.h"

namespace cofactor {

// The message in a binary or .onnxtxt file, as it is written there.
absl::StatusOr<onnx::ModelProto> ReadModel(const Path& path);

}  // namespace cofactor
