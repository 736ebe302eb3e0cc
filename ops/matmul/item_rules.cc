#include "absl/strings/substitute.h"
#include "cofactor/ops/batch.h"
#include "cofactor/ops/fusion/ir/complex_symbol.h"
#include "cofactor/ops/matmul/kernel.h"

namespace cofactor {
namespace {

// Of an m×k and a k×n matrix, each of which may be stored as its transpose.
struct MatrixProduct {
  template <class V>
  void Record(const ItemInputs& in, ScalarIds& out) const {
    const std::vector<V> left = fusion::AsLanes<V>(in[0]);
    const std::vector<V> right = fusion::AsLanes<V>(in[1]);
    const auto a = [&](int64_t i, int64_t l) { return left[transposed_a ? l * m + i : i * k + l]; };
    const auto b = [&](int64_t l, int64_t j) {
      return right[transposed_b ? j * k + l : l * n + j];
    };
    ScalarIds row(k);
    ScalarIds column(k);
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        if constexpr (scalar::kIsComplex<V>) {
          V sum = a(i, 0) * b(0, j);
          for (int64_t l = 1; l < k; ++l) sum = MulAdd(a(i, l), b(l, j), sum);
          AppendLane(sum, out);
        } else {
          for (int64_t l = 0; l < k; ++l) row[l] = a(i, l).id, column[l] = b(l, j).id;
          out.push_back(fusion::Recorder::Current().Dot(row, column));
        }
      }
    }
  }

  ItemCode Code(DType dtype, int64_t parts) const {
    const auto record = [*this, dtype](const ItemInputs& in, std::vector<ScalarIds>& out) {
      fusion::VisitSymbol(dtype, [&]<class V>() { Record<V>(in, out[0]); });
    };
    return {record, m * n * k * fusion::RealMultiplications(dtype), parts};
  }

  int64_t m, n, k;
  bool transposed_a, transposed_b;
};

}  // namespace

ItemRanks ProductBatch(const NodeView& view) {
  const bool by_rows = view.rank(0) == 1 || (view.rank(1) <= 2 && !IsTransposed(view.node(), 0));
  const int a = by_rows ? 1 : 2;
  const int b = std::min(view.rank(1), 2);
  return {{a, b}, a + b - 2, MatrixWork::kProduct};
}

std::optional<ItemWork> ProductWork(const NodeView& view) {
  const DType dtype = view.dtype();
  if (!kInexactTypes.Has(dtype)) return {};
  const Shape a = view.shape(0);
  const Shape b = view.shape(1);
  const bool transposed_a = IsTransposed(view.node(), 0);
  const bool transposed_b = IsTransposed(view.node(), 1);
  const int64_t k = a.end()[transposed_a ? -2 : -1];
  const int64_t m = ProductBatch(view).inputs[0] == 1 ? 1 : a.end()[transposed_a ? -1 : -2];
  const int64_t n = b.size() == 1 ? 1 : b.end()[transposed_b ? -2 : -1];
  const bool is_real = kFloatTypes.Has(dtype);

  const ItemCode each_row = MatrixProduct{1, n, k, false, transposed_b}.Code(dtype, m);
  ItemWork work{.code = each_row, .fills_vectors = is_real && n >= 8 && k >= 16 && n * k >= 256};
  if (transposed_a) {
    work.code = MatrixProduct{m, n, k, true, transposed_b}.Code(dtype, 1);
    if (is_real) work.by_columns = each_row;
  }
  if (is_real && a.size() > 2 && BatchOf(a) == BatchOf(b) && std::min(m, n) > 1) {
    work.routine = {
        .header = "cofactor/ops/matmul/cuda/block_product.cuh",
        .function = absl::Substitute(
            "fusion::BlockProduct<$0, $1, $2, $3, $4, $5, kRows, kThreads>::Run",
            dtype == kFloat32 ? "float" : "double", m, k, n, transposed_a, transposed_b),
        .order = 0,
        .elements = m * k + k * n + m * n,
        .instructions = 400};
  }
  return work;
}

}  // namespace cofactor
