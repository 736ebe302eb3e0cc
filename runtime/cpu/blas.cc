#include "cofactor/runtime/cpu/blas.h"

#include <condition_variable>
#include <mutex>

#include "absl/base/no_destructor.h"
#include "cofactor/runtime/cpu/fortran.h"
#include "cofactor/runtime/cpu/thread_pool.h"

// NOLINTBEGIN(readability-identifier-naming)
COFACTOR_DECLARE_FORTRAN(gemm, gemm);
COFACTOR_DECLARE_FORTRAN(trsm, trsm);
COFACTOR_DECLARE_FORTRAN(trsv, trsv);

extern "C" {
// Weak, so that another BLAS links too; it then keeps its own thread count.
__attribute__((weak)) void openblas_set_num_threads(int);
__attribute__((weak)) int openblas_get_num_threads();
}
// NOLINTEND(readability-identifier-naming)

namespace cofactor::blas {
namespace {

// OpenBLAS has one thread count for the process, and its rounding may depend on it. So callers that
// want different counts take turns, and the last one out restores what the host program had set.
class ThreadCountLock {
 public:
  explicit ThreadCountLock(int threads) {
    if (openblas_set_num_threads == nullptr) return;
    std::unique_lock lock(state_.mutex);
    state_.vacated.wait(lock, [&] { return state_.holders == 0 || state_.threads == threads; });
    if (state_.holders++ > 0) return;
    state_.threads = threads;
    state_.original = openblas_get_num_threads();
    openblas_set_num_threads(threads);
  }
  ThreadCountLock(const ThreadCountLock&) = delete;
  ThreadCountLock& operator=(const ThreadCountLock&) = delete;

  ~ThreadCountLock() {
    if (openblas_set_num_threads == nullptr) return;
    const std::scoped_lock lock(state_.mutex);
    if (--state_.holders > 0) return;
    openblas_set_num_threads(state_.original);
    state_.vacated.notify_all();
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable vacated;
    int holders = 0;
    int threads = 0;
    int original = 0;
  };

  static State& Shared() {
    static absl::NoDestructor<State> state;
    return *state;
  }

  State& state_ = Shared();
};

// BLAS must then be `count` times as fast as on one thread, which takes ever larger items.
bool LeaveThreadsToBlas(int threads, int64_t count, int64_t cycles_per_item) {
  constexpr int64_t kLargeItemCycles = 500'000;
  return 2 * count <= threads && cycles_per_item >= count * count * kLargeItemCycles;
}

}  // namespace

int Workers(int threads, int64_t count, int64_t cycles_per_item) {
  if (LeaveThreadsToBlas(threads, count, cycles_per_item)) return 1;
  return ThreadsWorthUsing(threads, count, cycles_per_item);
}

void ForEachItem(int threads, int64_t count, int64_t cycles_per_item,
                 absl::FunctionRef<void(int64_t, int)> body) {
  const ThreadCountLock lock(LeaveThreadsToBlas(threads, count, cycles_per_item) ? threads : 1);
  ParallelFor(Workers(threads, count, cycles_per_item), count, cycles_per_item,
              [&](int64_t begin, int64_t end, int worker) {
                for (int64_t item = begin; item < end; ++item) body(item, worker);
              });
}

template <class T>
void Gemm(char op_a, char op_b, int m, int n, int k, const T* a, int lda, const T* b, int ldb, T* c,
          int ldc) {
  CallFortran(COFACTOR_FORTRAN(T, gemm, gemm), op_a, op_b, m, n, k, T{1}, a, lda, b, ldb, T{0}, c,
              ldc);
}

template <class T>
void Trsm(char side, char triangle, char op, char diagonal, int m, int n, const T* a, int lda, T* b,
          int ldb) {
  CallFortran(COFACTOR_FORTRAN(T, trsm, trsm), side, triangle, op, diagonal, m, n, T{1}, a, lda, b,
              ldb);
}

template <class T>
void Trsv(char triangle, char op, char diagonal, int n, const T* a, int lda, T* b, int stride) {
  CallFortran(COFACTOR_FORTRAN(T, trsv, trsv), triangle, op, diagonal, n, a, lda, b, stride);
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(Gemm);
COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(Trsm);
COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(Trsv);

}  // namespace cofactor::blas
