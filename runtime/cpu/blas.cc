#include "cofactor/runtime/cpu/blas.h"

#include <pthread.h>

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
// want different counts take turns, and the last one out restores what the host program had set,
// which is also the most that they get. OpenBLAS does not survive a fork during a call, so fork()
// takes a turn too.
class BlasTurn {
 public:
  explicit BlasTurn(int threads) {
    if (openblas_set_num_threads == nullptr) return;
    std::unique_lock lock(Shared().mutex);
    State& s = Shared();
    s.vacated.wait(lock, [&] { return s.forks == 0 && (s.holders == 0 || s.threads == threads); });
    if (s.holders++ > 0) return;
    s.threads = threads;
    s.original = openblas_get_num_threads();
    openblas_set_num_threads(std::min(threads, s.original));
  }
  BlasTurn(const BlasTurn&) = delete;
  BlasTurn& operator=(const BlasTurn&) = delete;

  ~BlasTurn() {
    if (openblas_set_num_threads == nullptr) return;
    const std::scoped_lock lock(Shared().mutex);
    if (--Shared().holders > 0) return;
    openblas_set_num_threads(Shared().original);
    Shared().vacated.notify_all();
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable vacated;
    int holders = 0;
    int forks = 0;  // that wait, or are in progress
    int threads = 0;
    int original = 0;
  };

  static void BeforeFork() {
    std::unique_lock lock(Shared().mutex);
    ++Shared().forks;
    Shared().vacated.wait(lock, [] { return Shared().holders == 0; });
  }

  static void AfterFork() {
    const std::scoped_lock lock(Shared().mutex);
    --Shared().forks;
    Shared().vacated.notify_all();
  }

  static State& Shared() {
    static absl::NoDestructor<State> state;
    // Handlers that are added later run earlier, so BeforeFork comes before OpenBLAS's own.
    [[maybe_unused]] static const int handled =
        pthread_atfork(BeforeFork, AfterFork, [] { std::construct_at(state.get()); });
    return *state;
  }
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
  const BlasTurn turn(LeaveThreadsToBlas(threads, count, cycles_per_item) ? threads : 1);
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
