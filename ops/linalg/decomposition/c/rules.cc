#include "cofactor/ops/batch.h"
#include "cofactor/ops/fusion/c/rule.h"
#include "cofactor/ops/linalg/decomposition/kernel.h"
#include "cofactor/ops/register.h"

namespace cofactor::c {
namespace {

absl::Status WriteDecomposition(Function& f) {
  COFACTOR_ASSIGN_OR_RETURN(const DecompositionShape s, DecompositionShapeOf(f.request));
  const int64_t matrices = Product(BatchOf(f.request.inputs[0].shape));
  const int64_t m = s.m;
  const int64_t n = s.n;
  f.For(matrices, [&](const std::string& item) {
    const std::string a = absl::StrCat("in0 + ", item, " * ", m * n);
    const auto out = [&](size_t i) {
      const TensorSpec& all = f.request.outputs[i];
      return all.present() ? absl::StrCat("out", i, " + ", item, " * ", all.size() / matrices)
                           : "NULL";
    };
    const auto work = [&](int64_t count) { return f.NewScratch(f.dtype, count); };
    if (s.task == Decomposition::kQr) {
      return f.Add("qr@T($0, $1, $2, $3, $4, $5, $6);", m, n, s.complete ? m : s.steps(), a, out(0),
                   out(1), work(m * (n + 2)));
    }
    const std::string info = absl::StrCat("out", f.request.outputs.size() - 1, "[", item, "]");
    if (s.task == Decomposition::kEigh) {
      f.Add("$0 = eigh@T($1, $2, $3, $4, $5, $6);", info, n, int{s.upper}, a, out(0), out(1),
            work(2 * n * n));
    } else {
      f.Add("$0 = svd@T($1, $2, $3, $4, $5, $6, $7, $8);", info, m, n, int{s.complete}, a, out(0),
            out(1), out(2), work((m + n) * (s.steps() + 1)));
    }
    if (f.request.node.check) f.Add("if ($0 == $1) return 1;", info, kInfoNoConvergence);
  });
  return absl::OkStatus();
}

}  // namespace

void AddDecompositionRules(Rules& rules) {
  rules.Add({"Eigh", "Qr", "Svd"}, {WriteDecomposition, "its iteration has not converged"});
}

}  // namespace cofactor::c
