// DirectConv, which a product with sliding windows becomes once its shapes are known. It reads the
// windows in place, where a copy of them would cost more than the arithmetic.
#pragma once

#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {

// For a MatMul. None unless it is such a product.
std::vector<Value> AbsorbWindows(const Replacement& product);

}  // namespace cofactor
