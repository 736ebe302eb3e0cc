// Checks inside a graph.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// x, or the error `message` unless every element of `condition` is true. The check is made even if
// nothing reads x. A condition on shapes costs nothing in a run; for one on data the host waits.
Value Require(Value x, Value condition, std::string message);

// The same for two int64 vectors of sizes. Adds no node if they are certain to be equal.
Value RequireEqual(Value x, Value sizes, Value others, std::string message);

// ONNX has no such operator. In a file, a check reshapes an empty vector to the number of
// conditions that are false, which fails in any runtime unless that is 0, and then expands x to
// that empty shape. The Reshape has the name "<name> [check: <message>]".
inline constexpr std::string_view kCheckMark = " [check: ";

}  // namespace cofactor
