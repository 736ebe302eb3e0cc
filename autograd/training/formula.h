// Arithmetic on tensors that stay on a device.
#pragma once

#include "cofactor/runtime/graph/builder.h"
#include "cofactor/runtime/session/session.h"

namespace cofactor::training {

using Values = std::vector<Value>;
using Tensors = std::vector<Tensor>;

// A session that computes `body` for arguments with the types and shapes of `examples`.
absl::StatusOr<Session> Compile(const Tensors& examples, const GraphBuilder::Body& body,
                                const SessionOptions& options);

// The results, in new memory. They are on the session's device if an argument is.
absl::StatusOr<Tensors> Call(const Session& formula, const Tensors& arguments);

absl::StatusOr<Tensor> Zeros(const Shape& shape, Device device);

// The first element of a float64 tensor on any device.
absl::StatusOr<double> ReadScalar(const Tensor& tensor);

}  // namespace cofactor::training
