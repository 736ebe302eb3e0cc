#include "cofactor/autograd/ties.h"

#include "cofactor/ops/batch.h"
#include "cofactor/runtime/op_def.h"

namespace cofactor {

std::string DescribeTie(const Node& node, std::span<const Tensor> outputs) {
  const bool singular = node.op->name == "Svd";
  if (!singular && node.op->name != "Eigh" && node.op->name != "Eig") return "";
  const Tensor& given = outputs[singular ? 1 : 0];
  const absl::StatusOr<Tensor> wide = given.As(kComplex128);
  const int64_t n = given.shape().back();
  const Shape batch = BatchOf(given.shape(), 1);
  for (int64_t item = 0; wide.ok() && item < Product(batch); ++item) {
    const auto w = wide->values<std::complex<double>>().subspan(item * n, n);
    double largest = 0;
    for (const auto value : w) largest = std::max(largest, std::abs(value));
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = i + 1; j < n; ++j) {
        if (!(std::abs(w[i] - w[j]) <= static_cast<double>(n) * TieWidth(given.dtype()) * largest))
          continue;
        return absl::StrCat(singular ? "singular values " : "eigenvalues ", i, " and ", j,
                            batch.empty() ? "" : " of matrix " + ToString(Unravel(item, batch)),
                            " tie");
      }
    }
  }
  return "";
}

}  // namespace cofactor
