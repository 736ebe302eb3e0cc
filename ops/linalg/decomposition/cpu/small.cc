// Householder reductions of one matrix, with its columns as vectors. They leave a real band even of
// a complex matrix. Compiled once for each of Highway's targets.
#include "cofactor/ops/linalg/decomposition/cpu/small.h"

#include "cofactor/ops/linalg/decomposition/cpu/banded_qr.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/linalg/decomposition/cpu/small.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/lanes/elements-inl.h"
#include "cofactor/ops/linalg/decomposition/lanes/householder-inl.h"
// clang-format on

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// Column-major, and padded with zeros.
template <class T>
struct ColumnMatrix {
  using E = Elements<T>;

  ColumnMatrix(T*& memory, int m, int n)
      : rows(m), columns(n), stride(cpu::PaddedLength<T>(m)), data(memory) {
    memory = std::fill_n(memory, stride * n, T{});
  }

  T& operator()(int i, int j = 0) const { return data[j * stride + i]; }
  E& Vector(int v, int j = 0) const { return reinterpret_cast<E*>(data + j * stride)[v]; }
  int vectors() const { return (rows + E::kCount - 1) / E::kCount; }

  void CopyFrom(const T* dense) const {
    for (int j = 0; j < columns; ++j) std::copy_n(dense + Index{j} * rows, rows, &(*this)(0, j));
  }
  void CopyTo(T* dense) const {
    for (int j = 0; j < columns; ++j) std::copy_n(&(*this)(0, j), rows, dense + Index{j} * rows);
  }

  // Multiplies the columns from `left` on by I − τ·v·vᴴ, where v is zero above row `top`.
  void Reflect(ColumnMatrix v, T tau, int top, int left) const {
    for (; left + 4 <= columns; left += 4) ReflectColumns<4>(*this, v, tau, top, left);
    for (; left < columns; ++left) ReflectColumns<1>(*this, v, tau, top, left);
  }

  template <int kColumns>
  static COFACTOR_PORTABLE void ReflectColumns(ColumnMatrix a, ColumnMatrix v, T tau, int top,
                                               int left) {
    E sums[kColumns];
    for (E& sum : sums) sum = E::Zero();
    for (int i = top / E::kCount; i < a.vectors(); ++i) {
      const E conjugates = v.Vector(i).Conjugates();
      for (int c = 0; c < kColumns; ++c) sums[c] = sums[c].Plus(a.Vector(i, left + c), conjugates);
    }
    T along[kColumns];
    for (int c = 0; c < kColumns; ++c) along[c] = sums[c].Sum() * tau;
    for (int i = top / E::kCount; i < a.vectors(); ++i) {
      const E own = v.Vector(i);
      for (int c = 0; c < kColumns; ++c)
        a.Vector(i, left + c) = a.Vector(i, left + c).Minus(along[c], own);
    }
  }

  // y = τ·A·x, in the rows and columns from `first` on. Its other rows in that vector are zero.
  static void Multiply(ColumnMatrix a, const T* x, T tau, int first, ColumnMatrix y) {
    for (int i = first / E::kCount; i < a.vectors(); ++i) {
      E sums[4] = {E::Zero(), E::Zero(), E::Zero(), E::Zero()};
      int j = first;
      for (; j + 4 <= a.columns; j += 4) {
        for (int c = 0; c < 4; ++c) sums[c] = sums[c].Plus(x[j + c], a.Vector(i, j + c));
      }
      for (; j < a.columns; ++j) sums[0] = sums[0].Plus(x[j], a.Vector(i, j));
      const E sum = sums[0].Plus(sums[1]).Plus(sums[2].Plus(sums[3]));
      y.Vector(i) = E::Zero().Plus(tau, sum).Behind(E::Zero(), first - i * E::kCount);
    }
  }

  // A −= y·xᴴ there, and with kHermitian also x·yᴴ.
  template <bool kHermitian>
  static void SubtractOuter(ColumnMatrix a, ColumnMatrix y, ColumnMatrix x, int first) {
    for (int i = first / E::kCount; i < a.vectors(); ++i) {
      const E down = y.Vector(i);
      const E other = kHermitian ? x.Vector(i) : down;
      for (int j = first; j < a.columns; ++j) {
        const E rest = a.Vector(i, j).Minus(Conj(x(j)), down);
        a.Vector(i, j) = kHermitian ? rest.Minus(Conj(y(j)), other) : rest;
      }
    }
  }

  // For BandedQr. A matrix without columns stands for vectors that are not wanted.
  HWY_ATTR void operator()(const cpu::Givens& g, int p, int q) const {
    const auto c = Splat<typename E::V>(g.c);
    const auto s = Splat<typename E::V>(g.s);
    E* const x = &Vector(0, p);
    E* const y = &Vector(0, q);
    for (int i = 0, count = columns > 0 ? vectors() : 0; i < count; ++i) {
      const auto turned = MulAdd(s, y[i].parts, c * x[i].parts);
      y[i].parts = NegMulAdd(s, x[i].parts, c * y[i].parts);
      x[i].parts = turned;
    }
  }

  int rows;
  int columns;
  Index stride;
  T* data;
};

template <class T>
class SmallDecomposer {
  using Matrix = ColumnMatrix<T>;
  using E = Elements<T>;
  using R = RealOf<T>;

 public:
  static bool Run(const DecompositionShape& s, void* a, void* u, void* v, R* values,
                  std::byte* scratch) {
    const SmallDecomposer work(s, reinterpret_cast<T*>(scratch));
    work.a_.CopyFrom(static_cast<T*>(a));
    bool converged = true;
    if (s.task == Decomposition::kQr) {
      work.Qr();
      work.a_.CopyTo(static_cast<T*>(a));
    } else {
      converged = s.task == Decomposition::kEigh ? work.Eigh() : work.Svd();
      std::copy_n(work.d_, s.columns(), values);
    }
    work.u_.CopyTo(static_cast<T*>(u));
    work.v_.CopyTo(static_cast<T*>(v));
    return converged;
  }

 private:
  SmallDecomposer(const DecompositionShape& s, T* memory)
      : n_(s.columns()),
        a_(memory, s.rows(), n_),
        u_(memory, s.rows(), s.with_vectors ? s.width() : 0),
        v_(memory, n_, s.with_vectors && s.task != Decomposition::kQr ? n_ : 0),
        x_(memory, std::max(s.rows(), n_), 1),
        y_(memory, s.rows(), 1),
        taus_(memory, n_, 2),
        d_(reinterpret_cast<double*>(memory)),
        e_(d_ + n_) {}

  // Reflection k acts on the elements from k + offset on, and is kept there in column or row k.
  struct Reflections {
    View<T> kept;
    int length;
    int offset;
    T* taus;
  };

  Reflections InColumns(int offset) const {
    return {{a_.data, 1, a_.stride}, a_.rows, offset, &taus_(0, 0)};
  }
  Reflections InRows() const { return {{a_.data, a_.stride, 1}, n_, 1, &taus_(0, 1)}; }

  // Puts the vector of a reflection into x_.
  void Unpack(const Reflections& r, int k) const {
    const int top = k + r.offset;
    x_.Vector((r.length - 1) / E::kCount) = x_.Vector(top / E::kCount) = E::Zero();
    x_(top) = FromReal<T>(1);
    for (int i = top + 1; i < r.length; ++i) x_(i) = r.kept(i, k);
  }

  // Makes and unpacks a reflection, and returns the one element that it leaves.
  R Reduce(const Reflections& r, int k) const {
    const int top = k + r.offset;
    Householder<T>{r.length - top, 1, {&r.kept(top, k), r.kept.row_stride}, {r.taus + k, 1}}
        .MakeReflection(0);
    Unpack(r, k);
    return Re(r.kept(top, k));
  }

  void FormProduct(const Reflections& r, int count, Matrix q) const {
    for (int j = 0; j < q.columns; ++j) q(j, j) = FromReal<T>(1);
    for (int k = count - 1; k >= 0 && q.columns > 0; --k) {
      Unpack(r, k);
      q.Reflect(x_, r.taus[k], k + r.offset, k + r.offset);
    }
  }

  void Qr() const {
    const int steps = std::min(a_.rows, n_);
    for (int k = 0; k < steps; ++k) {
      Reduce(InColumns(0), k);
      a_.Reflect(x_, Conj(taus_(k)), k, k + 1);
    }
    FormProduct(InColumns(0), steps, u_);
  }

  // Hᴴ·A·H = A − x·yᴴ − y·xᴴ, where p = τ·A·x and y = p − (conj(τ)/2)·(xᴴ·p)·x.
  bool Eigh() const {
    for (int j = 0; j < n_; ++j) {
      for (int i = j + 1; i < n_; ++i) a_(j, i) = Conj(a_(i, j));
    }
    for (int k = 0; k + 1 < n_; ++k) {
      e_[k] = Reduce(InColumns(1), k);
      Matrix::Multiply(a_, x_.data, taus_(k), k + 1, y_);
      y_.Reflect(x_, Conj(taus_(k)) / R{2}, k + 1, 0);
      Matrix::template SubtractOuter<true>(a_, y_, x_, k + 1);
    }
    for (int k = 0; k < n_; ++k) d_[k] = Re(a_(k, k));
    FormProduct(InColumns(1), n_ - 1, v_);
    return Band().Symmetric(v_);
  }

  bool Svd() const {
    for (int k = 0; k < n_; ++k) {
      d_[k] = Reduce(InColumns(0), k);
      if (k + 1 == n_) break;
      a_.Reflect(x_, Conj(taus_(k)), k, k + 1);
      for (int j = k + 1; kIsComplex<T> && j < n_; ++j) a_(k, j) = Conj(a_(k, j));
      e_[k] = Reduce(InRows(), k);
      Matrix::Multiply(a_, x_.data, taus_(k, 1), k + 1, y_);
      Matrix::template SubtractOuter<false>(a_, y_, x_, k + 1);
    }
    FormProduct(InColumns(0), n_, u_);
    FormProduct(InRows(), n_ - 1, v_);
    const bool converged = Band().Bidiagonal(u_, v_);
    for (int j = 0; j < n_; ++j) {
      for (int i = 0; d_[j] < 0 && i < v_.columns; ++i) v_(i, j) = Neg(v_(i, j));
      d_[j] = std::abs(d_[j]);
    }
    return converged;
  }

  cpu::BandedQr Band() const { return {d_, e_, n_, std::numeric_limits<R>::epsilon()}; }

  int n_;
  Matrix a_, u_, v_;
  Matrix x_, y_;  // vectors
  Matrix taus_;   // of the reflections in columns, and of those in rows
  double* d_;
  double* e_;
};

template <class T>
auto SelectSmallDecomposer() {
  return SmallDecomposer<Number<T>>::Run;
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#if HWY_ONCE
namespace cofactor {

template <class T>
bool cpu::DecomposeSmall(const DecompositionShape& shape, T* a, T* u, T* v, RealType<T>* values,
                         std::byte* scratch) {
  HWY_EXPORT_T(Targets, SelectSmallDecomposer<T>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)()(shape, a, u, v, values, scratch);
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(cpu::DecomposeSmall);

}  // namespace cofactor
#endif
