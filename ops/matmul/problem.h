#pragma once

#include "cofactor/runtime/strided.h"

namespace cofactor {

// A batch of products [m,k]·[k,n], row-major, with a dense result.
struct MatMulShape {
  Strided<2> batch;  // counts matrices of A and of B
  Index m, n, k;
};

}  // namespace cofactor
