// The large tier: LAPACK.
#include "cofactor/ops/linalg/cpu/lu_engine-inl.h"
#include "cofactor/runtime/cpu/blas.h"

namespace cofactor::cpu {
namespace {

struct Lapack {
  template <class T>
  static void Factor(scalar::View<T> a, int m, int n, int* pivots) {
    blas::Getrf(m, n, a.data, static_cast<int>(a.column_stride), pivots);
  }

  template <class T>
  static void Cholesky(scalar::View<T> a, int n) {
    if (const int info = blas::Potrf(n, a.data, static_cast<int>(a.column_stride)); info > 0)
      a(info - 1, info - 1) = 0;
  }

  // To BLAS the row-major X is Xᵀ, so T·X = B reads Xᵀ·Tᵀ = Bᵀ.
  template <class T>
  static void Substitute(scalar::View<T> a, int n, scalar::Triangle t, scalar::View<T> x, int k) {
    blas::Trsm('R', t.upper ? 'U' : 'L', t.transposed ? 'N' : 'T', t.unit_diagonal ? 'U' : 'N', k,
               n, a.data, static_cast<int>(a.column_stride), x.data,
               static_cast<int>(x.row_stride));
  }
};

}  // namespace

template <class T>
LuRange LargeLu(LuTask task) {
  return VisitTask(
      task, []<LuTask kTask>() -> LuRange { return scalar::SerialEngine<kTask, T, Lapack>::Run; });
}

template LuRange LargeLu<float>(LuTask);
template LuRange LargeLu<double>(LuTask);

}  // namespace cofactor::cpu
