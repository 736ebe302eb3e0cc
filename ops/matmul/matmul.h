#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// NumPy's matmul: batches broadcast, and either operand may be a vector.
inline Value MatMul(Value a, Value b) { return Apply("MatMul", {a, b}); }

// NumPy's einsum. Operands are contracted from left to right.
inline Value Einsum(std::string equation, const std::vector<Value>& operands) {
  return Apply("Einsum", operands, {{"equation", std::move(equation)}});
}

}  // namespace cofactor
