#include "cofactor/runtime/cpu/lapack.h"

#include <algorithm>

#include "cofactor/runtime/cpu/fortran.h"

// NOLINTBEGIN(readability-identifier-naming)
COFACTOR_DECLARE_FORTRAN(getrf, getrf);
COFACTOR_DECLARE_FORTRAN(potrf, potrf);
COFACTOR_DECLARE_FORTRAN(geqrf, geqrf);
COFACTOR_DECLARE_FORTRAN(orgqr, ungqr);
COFACTOR_DECLARE_FORTRAN(syevd, heevd);
COFACTOR_DECLARE_FORTRAN(gesdd, gesdd);
COFACTOR_DECLARE_FORTRAN(geev, geev);
// NOLINTEND(readability-identifier-naming)

namespace cofactor::lapack {
namespace {

// The three work arrays, at sizes that let any of the routines run its blocked code.
template <class T>
struct WorkArrays {
  explicit WorkArrays(const Decompositions<T>& of) : memory(of.scratch) {
    const int64_t order = std::min(of.m, of.n);
    const int64_t blocks = 130 * (int64_t{of.n} + of.width) + 8192;
    size = static_cast<int>(std::min<int64_t>(4 * order * order + blocks, INT32_MAX));
    real_size = std::is_floating_point_v<T> ? 0 : static_cast<int>((6 * order + 8) * order);
    integer_size = static_cast<int>(8 * order);
  }

  T* work() const { return reinterpret_cast<T*>(memory); }
  RealType<T>* reals() const { return reinterpret_cast<RealType<T>*>(work() + size); }
  int* integers() const { return reinterpret_cast<int*>(reals() + real_size); }

  std::byte* memory;
  int size;
  int real_size;
  int integer_size;
};

}  // namespace

template <class T>
void Getrf(int m, int n, T* a, int lda, int* pivots) {
  int info = 0;
  CallFortran(COFACTOR_FORTRAN(T, getrf, getrf), m, n, a, lda, pivots, &info);
}

template <class T>
int Potrf(int n, T* a, int lda) {
  int info = 0;
  CallFortran(COFACTOR_FORTRAN(T, potrf, potrf), 'L', n, a, lda, &info);
  return info;
}

template <class T>
size_t Decompositions<T>::ScratchBytes() const {
  const WorkArrays<T> w(*this);
  return w.size * sizeof(T) + w.real_size * sizeof(Real) + w.integer_size * sizeof(int);
}

template <class T>
void Decompositions<T>::Qr(T* a, T* tau, T* q) const {
  const WorkArrays<T> w(*this);
  const int steps = std::min(m, n);
  int info = 0;
  CallFortran(COFACTOR_FORTRAN(T, geqrf, geqrf), m, n, a, m, tau, w.work(), w.size, &info);
  if (q == nullptr) return;
  std::copy_n(a, int64_t{m} * steps, q);
  CallFortran(COFACTOR_FORTRAN(T, orgqr, ungqr), m, width, steps, q, m, tau, w.work(), w.size,
              &info);
}

template <class T>
bool Decompositions<T>::Eigh(bool with_vectors, T* a, Real* values) const {
  const WorkArrays<T> w(*this);
  int info = 0;
  const auto call = [&](auto... reals) {
    CallFortran(COFACTOR_FORTRAN(T, syevd, heevd), with_vectors ? 'V' : 'N', 'L', n, a, n, values,
                w.work(), w.size, reals..., w.integers(), w.integer_size, &info);
  };
  std::is_floating_point_v<T> ? call() : call(w.reals(), w.real_size);
  return info == 0;
}

template <class T>
bool Decompositions<T>::Svd(bool with_vectors, T* a, Real* values, T* u, T* vh) const {
  const WorkArrays<T> w(*this);
  const char vectors = width > n ? 'A' : 'S';
  int info = 0;
  const auto call = [&](auto... reals) {
    CallFortran(COFACTOR_FORTRAN(T, gesdd, gesdd), with_vectors ? vectors : 'N', m, n, a, m, values,
                u, m, vh, n, w.work(), w.size, reals..., w.integers(), &info);
  };
  std::is_floating_point_v<T> ? call() : call(w.reals());
  return info == 0;
}

template <class T>
bool Decompositions<T>::Eig(bool with_vectors, T* a, Real* values, T* vectors) const {
  const WorkArrays<T> w(*this);
  const auto geev = COFACTOR_FORTRAN(T, geev, geev);
  const char right = with_vectors ? 'V' : 'N';
  int info = 0;
  if constexpr (std::is_floating_point_v<T>) {
    CallFortran(geev, 'N', right, n, a, n, values, values + n, vectors, n, vectors, n, w.work(),
                w.size, &info);
  } else {
    CallFortran(geev, 'N', right, n, a, n, values, vectors, n, vectors, n, w.work(), w.size,
                w.reals(), &info);
  }
  return info == 0;
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(Getrf);
COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(Potrf);
template struct Decompositions<float>;
template struct Decompositions<double>;
template struct Decompositions<std::complex<float>>;
template struct Decompositions<std::complex<double>>;

}  // namespace cofactor::lapack
