// Tensors and their types, to and from ONNX's messages.
#pragma once

#include <optional>

#include "cofactor/frontends/files.h"
#include "cofactor/runtime/tensor/tensor.h"
#include "onnx/onnx_pb.h"

namespace cofactor {

// `file` is the one that the message came from, beside which its external data lies.
absl::StatusOr<Tensor> FromProto(const onnx::TensorProto& proto, const std::optional<Path>& file);
absl::StatusOr<Tensor> FromProto(const onnx::SparseTensorProto& proto,
                                 const std::optional<Path>& file);
absl::StatusOr<TensorType> FromProto(const onnx::TypeProto& proto);

absl::StatusOr<onnx::TensorProto> ToProto(const Tensor& tensor, const std::string& name);
onnx::TypeProto ToProto(const TensorType& type);

// Refuses a message that is too large for the format.
absl::StatusOr<std::string> Serialize(const google::protobuf::MessageLite& message);

}  // namespace cofactor
