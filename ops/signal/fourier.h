// A DFT as both devices see it.
#pragma once

#include "cofactor/runtime/kernel/kernel.h"

namespace cofactor {

enum class FourierKind { kComplex, kFromReal, kToReal };

inline FourierKind FourierKindOf(const Node& node) {
  if (!node.Flag("onesided")) return FourierKind::kComplex;
  return node.Flag("inverse") ? FourierKind::kToReal : FourierKind::kFromReal;
}

// `count` dense transforms of the length n. An inverse one divides by n.
struct FourierProblem {
  explicit FourierProblem(const KernelRequest& request)
      : kind(FourierKindOf(request.node)),
        inverse(request.node.Flag("inverse")),
        input_length(request.inputs[0].shape.end()[-2]),
        output_length(request.outputs[0].shape.end()[-2]),
        n(std::max(input_length, output_length)),
        count(request.outputs[0].size() / (output_length * request.outputs[0].shape.back())) {}

  FourierKind kind;
  bool inverse;
  int64_t input_length;
  int64_t output_length;
  int64_t n;
  int64_t count;
};

}  // namespace cofactor
