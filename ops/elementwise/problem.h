#pragma once

#include "cofactor/runtime/kernel/strided.h"

namespace cofactor {

// A function of up to three inputs, which broadcast to a dense output.
struct ElementwiseProblem {
  static constexpr int kMaxInputs = 3;

  Strided<kMaxInputs> walk;
  const void* inputs[kMaxInputs] = {};
  void* output = nullptr;
};

}  // namespace cofactor
