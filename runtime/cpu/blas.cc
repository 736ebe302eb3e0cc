#include "cofactor/runtime/cpu/blas.h"

#include "absl/base/no_destructor.h"
#include "absl/synchronization/mutex.h"
#include "cofactor/runtime/cpu/thread_pool.h"
#include "cofactor/runtime/dtype.h"

namespace {

// The Fortran interface, which every BLAS has. Each character argument has a hidden length.
template <class T>
using FortranGemm = void(const char*, const char*, const int*, const int*, const int*, const T*,
                         const T*, const int*, const T*, const int*, const T*, T*, const int*,
                         size_t, size_t);
template <class T>
using FortranTrsm = void(const char*, const char*, const char*, const char*, const int*, const int*,
                         const T*, const T*, const int*, T*, const int*, size_t, size_t, size_t,
                         size_t);
template <class T>
using FortranGetrf = void(const int*, const int*, T*, const int*, int*, int*);
template <class T>
using FortranPotrf = void(const char*, const int*, T*, const int*, int*, size_t);
template <class T>
using FortranSyevd = void(const char*, const char*, const int*, T*, const int*, T*, T*, const int*,
                          int*, const int*, int*, size_t, size_t);

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
FortranGemm<float> sgemm_;
FortranGemm<double> dgemm_;
FortranGemm<std::complex<float>> cgemm_;
FortranGemm<std::complex<double>> zgemm_;
FortranTrsm<float> strsm_;
FortranTrsm<double> dtrsm_;
FortranGetrf<float> sgetrf_;
FortranGetrf<double> dgetrf_;
FortranPotrf<float> spotrf_;
FortranPotrf<double> dpotrf_;
FortranSyevd<float> ssyevd_;
FortranSyevd<double> dsyevd_;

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
    const auto compatible = [&] { return state_.holders == 0 || state_.threads == threads; };
    const absl::MutexLock lock(state_.mutex, absl::Condition(&compatible));
    if (state_.holders++ > 0) return;
    state_.threads = threads;
    state_.original = openblas_get_num_threads();
    openblas_set_num_threads(threads);
  }
  ThreadCountLock(const ThreadCountLock&) = delete;
  ThreadCountLock& operator=(const ThreadCountLock&) = delete;

  ~ThreadCountLock() {
    if (openblas_set_num_threads == nullptr) return;
    const absl::MutexLock lock(state_.mutex);
    if (--state_.holders == 0) openblas_set_num_threads(state_.original);
  }

 private:
  struct State {
    absl::Mutex mutex;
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

// What syevd asks for, and room for a blocked reduction.
int SyevdReals(int n) { return 1 + 70 * n + 2 * n * n; }
int SyevdIntegers(int n) { return 3 + 5 * n; }

bool LeaveThreadsToBlas(int threads, int64_t count, int64_t cycles_per_item) {
  constexpr int64_t kLargeItemCycles = 500'000;
  return count < threads && cycles_per_item >= kLargeItemCycles;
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
  const T one = 1;
  const T zero = 0;
  ForType<T>(sgemm_, dgemm_, cgemm_, zgemm_)(&op_a, &op_b, &m, &n, &k, &one, a, &lda, b, &ldb,
                                             &zero, c, &ldc, 1, 1);
}

template <class T>
void Trsm(char side, char triangle, char op, char diagonal, int m, int n, const T* a, int lda, T* b,
          int ldb) {
  const T one = 1;
  ForType<T>(strsm_, dtrsm_)(&side, &triangle, &op, &diagonal, &m, &n, &one, a, &lda, b, &ldb, 1, 1,
                             1, 1);
}

template <class T>
void Getrf(int m, int n, T* a, int lda, int* pivots) {
  int info = 0;
  ForType<T>(sgetrf_, dgetrf_)(&m, &n, a, &lda, pivots, &info);
}

template <class T>
int Potrf(int n, T* a, int lda) {
  int info = 0;
  ForType<T>(spotrf_, dpotrf_)("L", &n, a, &lda, &info, 1);
  return info;
}

template <class T>
size_t SyevdWorkspaceBytes(int n) {
  return SyevdReals(n) * sizeof(T) + SyevdIntegers(n) * sizeof(int);
}

template <class T>
int Syevd(bool with_vectors, int n, T* a, T* values, std::byte* workspace) {
  const int reals = SyevdReals(n);
  const int integers = SyevdIntegers(n);
  T* const work = reinterpret_cast<T*>(workspace);
  int info = 0;
  ForType<T>(ssyevd_, dsyevd_)(with_vectors ? "V" : "N", "L", &n, a, &n, values, work, &reals,
                               reinterpret_cast<int*>(work + reals), &integers, &info, 1, 1);
  return info;
}

template void Gemm(char, char, int, int, int, const float*, int, const float*, int, float*, int);
template void Gemm(char, char, int, int, int, const double*, int, const double*, int, double*, int);
template decltype(Gemm<std::complex<float>>) Gemm;
template decltype(Gemm<std::complex<double>>) Gemm;
template void Trsm(char, char, char, char, int, int, const float*, int, float*, int);
template void Trsm(char, char, char, char, int, int, const double*, int, double*, int);
template void Getrf(int, int, float*, int, int*);
template void Getrf(int, int, double*, int, int*);
template int Potrf(int, float*, int);
template int Potrf(int, double*, int);
template size_t SyevdWorkspaceBytes<float>(int);
template size_t SyevdWorkspaceBytes<double>(int);
template int Syevd(bool, int, float*, float*, std::byte*);
template int Syevd(bool, int, double*, double*, std::byte*);

}  // namespace cofactor::blas
