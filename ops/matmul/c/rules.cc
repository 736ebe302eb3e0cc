#include "cofactor/ops/fusion/c/rule.h"
#include "cofactor/ops/matmul/kernel.h"
#include "cofactor/ops/register.h"

namespace cofactor::c {
namespace {

absl::Status WriteProduct(Function& f) {
  COFACTOR_ASSIGN_OR_RETURN(const MatMulShape p, MatMulShapeOf(f.request));
  Shape sizes(p.batch.sizes, p.batch.sizes + p.batch.rank);
  sizes.insert(sizes.end(), {p.m, p.n});
  std::vector<Shape> strides(2);
  for (int axis = 0; axis < p.batch.rank; ++axis) {
    strides[0].push_back(p.batch.strides[0][axis] * p.m * p.k);
    strides[1].push_back(p.batch.strides[1][axis] * p.k * p.n);
  }
  strides[0].insert(strides[0].end(), {p.transpose_a ? 1 : p.k, 0});
  strides[1].insert(strides[1].end(), {0, p.transpose_b ? p.k : 1});
  f.For(sizes, strides, [&](const Function::Offsets& first) {
    f.Sum(p.k, [&](Function::Term term) {
      f.For({p.k}, {{p.transpose_a ? p.m : 1}, {p.transpose_b ? 1 : p.n}}, [&](const auto& at) {
        term(absl::Substitute("mul@T(in0[$0 + $1], in1[$2 + $3])", first[0], at[0], first[1],
                              at[1]));
      });
    });
    f.Add("out0[$0] = sum;", first.back());
  });
  return absl::OkStatus();
}

}  // namespace

void AddMatMulRules(Rules& rules) { rules.Add({"MatMul", "TransposedMatMul"}, {WriteProduct}); }

}  // namespace cofactor::c
