#include "cofactor/ops/fusion/c/rule.h"
#include "cofactor/ops/register.h"

namespace cofactor::c {
namespace {

absl::Status WriteTopK(Function& f) {
  const TensorSpec& x = f.request.inputs[0];
  const int axis = *NormalizeAxis(f.request.node.Int("axis"), x.shape.size());
  const int64_t size = x.shape[axis];
  const int64_t inner = StridesOf(x.shape)[axis];
  const int64_t k = f.request.outputs[0].shape[axis];
  f.For({x.size() / size / inner, inner}, {{size * inner, 1}, {k * inner, 1}}, [&](const auto& at) {
    f.Add("top_k@T(in0 + $0, $1, $2, $3, $4, out0 + $5, out1 + $5, $6);", at[0], size, inner,
          f.request.node.Flag("largest") ? -1 : 1, k, at[1], f.NewScratch(kInt64, size));
  });
  return absl::OkStatus();
}

}  // namespace

void AddSortRules(Rules& rules) { rules.Add({"TopK"}, {WriteTopK}); }

}  // namespace cofactor::c
