// The large tier: LAPACK.
#include "cofactor/ops/linalg/elimination/cpu/lu_engine-inl.h"
#include "cofactor/runtime/cpu/blas.h"
#include "cofactor/runtime/cpu/lapack.h"

namespace cofactor::cpu {
namespace {

template <class T>
struct Lapack {
  using Matrix = scalar::View<scalar::Number<T>>;
  static constexpr bool kSkipsNoZeros = false;

  static T* Data(Matrix a) { return reinterpret_cast<T*>(a.data); }

  static void Factor(Matrix a, int m, int n, int* pivots) {
    lapack::Getrf(m, n, Data(a), static_cast<int>(a.column_stride), pivots);
  }

  static void Cholesky(Matrix a, int n) {
    if (const int info = lapack::Potrf(n, Data(a), static_cast<int>(a.column_stride)); info > 0)
      a(info - 1, info - 1) = {};
  }

  // To BLAS the row-major X is Xᵀ, so T·X = B reads Xᵀ·Tᵀ = Bᵀ.
  static void Substitute(Matrix a, int n, scalar::Triangle t, Matrix x, int k) {
    if (k == 1) {
      return blas::Trsv(t.upper ? 'U' : 'L', t.transposed ? 'T' : 'N', t.unit_diagonal ? 'U' : 'N',
                        n, Data(a), static_cast<int>(a.column_stride), Data(x),
                        static_cast<int>(x.row_stride));
    }
    blas::Trsm('R', t.upper ? 'U' : 'L', t.transposed ? 'N' : 'T', t.unit_diagonal ? 'U' : 'N', k,
               n, Data(a), static_cast<int>(a.column_stride), Data(x),
               static_cast<int>(x.row_stride));
  }
};

}  // namespace

template <class T>
LuRange LargeLu(LuTask task) {
  return VisitTask(task, []<LuTask kTask>() -> LuRange {
    return scalar::SerialEngine<kTask, scalar::Number<T>, Lapack<T>>::Run;
  });
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LargeLu);

}  // namespace cofactor::cpu
