// Checks a node against the definition of its operator, and works out its outputs.
#pragma once

#include "cofactor/runtime/graph/graph.h"

namespace cofactor {

// The longest integer vector whose elements are followed through shape rules.
inline constexpr int64_t kMaxFollowedElements = 64;

absl::Status CheckType(const TensorType& type);

ValueInfo ConstantInfo(const Tensor& value, std::string name);

// What is known of the outputs of a node that reads values of `graph`. Completes the node: default
// attributes, and kNoValue for trailing optional inputs. An error names the node and its inputs.
absl::StatusOr<std::vector<ValueInfo>> Infer(const Graph& graph, Node& node);

}  // namespace cofactor
