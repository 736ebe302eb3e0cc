// Householder reductions of one real matrix, with its columns as vectors. Compiled once for each of
// Highway's targets.
#include "cofactor/ops/linalg/cpu/decomposition_small.h"

#include "cofactor/ops/linalg/cpu/banded_qr.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/linalg/cpu/decomposition_small.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/linalg/lanes/householder-inl.h"
// clang-format on

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// Column-major, and padded with zeros.
template <class T>
struct ColumnMatrix {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int kLanes = sizeof(V) / sizeof(T);

  ColumnMatrix(T*& memory, int m, int n)
      : rows(m), columns(n), stride(cpu::PaddedLength<T>(m)), data(memory) {
    memory = std::fill_n(memory, stride * n, T{0});
  }

  T& operator()(int i, int j = 0) const { return data[j * stride + i]; }
  V& Vector(int v, int j = 0) const { return reinterpret_cast<V*>(data + j * stride)[v]; }
  int vectors() const { return (rows + kLanes - 1) / kLanes; }

  void CopyFrom(const T* dense) const {
    for (int j = 0; j < columns; ++j) std::copy_n(dense + Index{j} * rows, rows, &(*this)(0, j));
  }
  void CopyTo(T* dense) const {
    for (int j = 0; j < columns; ++j) std::copy_n(&(*this)(0, j), rows, dense + Index{j} * rows);
  }

  // Multiplies the columns from `left` on by I − τ·v·vᵀ, where v is zero above row `top`.
  void Reflect(ColumnMatrix v, T tau, int top, int left) const {
    for (; left + 4 <= columns; left += 4) ReflectColumns<4>(*this, v, tau, top, left);
    for (; left < columns; ++left) ReflectColumns<1>(*this, v, tau, top, left);
  }

  template <int kColumns>
  static COFACTOR_PORTABLE void ReflectColumns(ColumnMatrix a, ColumnMatrix v, T tau, int top,
                                               int left) {
    V along[kColumns];
    for (V& sum : along) sum = Splat<V>(0);
    for (int i = top / kLanes; i < a.vectors(); ++i) {
      for (int c = 0; c < kColumns; ++c)
        along[c] = MulAdd(v.Vector(i), a.Vector(i, left + c), along[c]);
    }
    for (V& sum : along) sum = hn::SumOfLanes(D(), sum) * hn::Set(D(), tau);
    for (int i = top / kLanes; i < a.vectors(); ++i) {
      const V own = v.Vector(i);
      for (int c = 0; c < kColumns; ++c)
        a.Vector(i, left + c) = NegMulAdd(own, along[c], a.Vector(i, left + c));
    }
  }

  // y = τ·A·x, in the rows and columns from `first` on. Its other rows in that vector are zero.
  static void Multiply(ColumnMatrix a, const T* x, T tau, int first, ColumnMatrix y) {
    for (int i = first / kLanes; i < a.vectors(); ++i) {
      V sums[4] = {Splat<V>(0), Splat<V>(0), Splat<V>(0), Splat<V>(0)};
      int j = first;
      for (; j + 4 <= a.columns; j += 4) {
        for (int c = 0; c < 4; ++c)
          sums[c] = MulAdd(a.Vector(i, j + c), hn::Set(D(), x[j + c]), sums[c]);
      }
      for (; j < a.columns; ++j) sums[0] = MulAdd(a.Vector(i, j), hn::Set(D(), x[j]), sums[0]);
      y.Vector(i) =
          hn::IfThenZeroElse(hn::FirstN(D(), std::max(first - i * kLanes, 0)),
                             (sums[0] + sums[1] + (sums[2] + sums[3])) * hn::Set(D(), tau));
    }
  }

  // A −= y·xᵀ there, and with kSymmetric also x·yᵀ.
  template <bool kSymmetric>
  static void SubtractOuter(ColumnMatrix a, ColumnMatrix y, ColumnMatrix x, int first) {
    for (int i = first / kLanes; i < a.vectors(); ++i) {
      const V down = y.Vector(i);
      const V other = kSymmetric ? x.Vector(i) : down;
      for (int j = first; j < a.columns; ++j) {
        const V rest = NegMulAdd(down, hn::Set(D(), x(j)), a.Vector(i, j));
        a.Vector(i, j) = kSymmetric ? NegMulAdd(other, hn::Set(D(), y(j)), rest) : rest;
      }
    }
  }

  // For BandedQr. A matrix without columns stands for vectors that are not wanted.
  HWY_ATTR void operator()(const cpu::Givens& g, int p, int q) const {
    const V c = hn::Set(D(), static_cast<T>(g.c));
    const V s = hn::Set(D(), static_cast<T>(g.s));
    V* const x = &Vector(0, p);
    V* const y = &Vector(0, q);
    for (int i = 0, count = columns > 0 ? vectors() : 0; i < count; ++i) {
      const V turned = MulAdd(s, y[i], c * x[i]);
      y[i] = NegMulAdd(s, x[i], c * y[i]);
      x[i] = turned;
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

 public:
  static bool Run(const DecompositionShape& s, T* a, T* u, T* v, T* values, std::byte* scratch) {
    const SmallDecomposer work(s, reinterpret_cast<T*>(scratch));
    work.a_.CopyFrom(a);
    bool converged = true;
    if (s.task == Decomposition::kQr) {
      work.Qr();
      work.a_.CopyTo(a);
    } else {
      converged = s.task == Decomposition::kEigh ? work.Eigh() : work.Svd();
      std::copy_n(work.d_, s.columns(), values);
    }
    work.u_.CopyTo(u);
    work.v_.CopyTo(v);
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
    x_.Vector((r.length - 1) / Matrix::kLanes) = x_.Vector(top / Matrix::kLanes) =
        Splat<typename Matrix::V>(0);
    x_(top) = 1;
    for (int i = top + 1; i < r.length; ++i) x_(i) = r.kept(i, k);
  }

  // Makes and unpacks a reflection, and returns the one element that it leaves.
  T Reduce(const Reflections& r, int k) const {
    const int top = k + r.offset;
    Householder<T>{r.length - top, 1, {&r.kept(top, k), r.kept.row_stride}, {r.taus + k, 1}}
        .MakeReflection(0);
    Unpack(r, k);
    return r.kept(top, k);
  }

  void FormProduct(const Reflections& r, int count, Matrix q) const {
    for (int j = 0; j < q.columns; ++j) q(j, j) = 1;
    for (int k = count - 1; k >= 0 && q.columns > 0; --k) {
      Unpack(r, k);
      q.Reflect(x_, r.taus[k], k + r.offset, k + r.offset);
    }
  }

  void Qr() const {
    const int steps = std::min(a_.rows, n_);
    for (int k = 0; k < steps; ++k) {
      Reduce(InColumns(0), k);
      a_.Reflect(x_, taus_(k), k, k + 1);
    }
    FormProduct(InColumns(0), steps, u_);
  }

  // H·A·H = A − x·yᵀ − y·xᵀ, where p = τ·A·x and y = p − (τ/2)·(pᵀ·x)·x.
  bool Eigh() const {
    for (int j = 0; j < n_; ++j) {
      for (int i = j + 1; i < n_; ++i) a_(j, i) = a_(i, j);
    }
    for (int k = 0; k + 1 < n_; ++k) {
      e_[k] = Reduce(InColumns(1), k);
      Matrix::Multiply(a_, x_.data, taus_(k), k + 1, y_);
      y_.Reflect(x_, taus_(k) / 2, k + 1, 0);
      Matrix::template SubtractOuter<true>(a_, y_, x_, k + 1);
    }
    for (int k = 0; k < n_; ++k) d_[k] = a_(k, k);
    FormProduct(InColumns(1), n_ - 1, v_);
    return Band().Symmetric(v_);
  }

  bool Svd() const {
    for (int k = 0; k < n_; ++k) {
      d_[k] = Reduce(InColumns(0), k);
      if (k + 1 == n_) break;
      a_.Reflect(x_, taus_(k), k, k + 1);
      e_[k] = Reduce(InRows(), k);
      Matrix::Multiply(a_, x_.data, taus_(k, 1), k + 1, y_);
      Matrix::template SubtractOuter<false>(a_, y_, x_, k + 1);
    }
    FormProduct(InColumns(0), n_, u_);
    FormProduct(InRows(), n_ - 1, v_);
    const bool converged = Band().Bidiagonal(u_, v_);
    for (int j = 0; j < n_; ++j) {
      for (int i = 0; d_[j] < 0 && i < v_.columns; ++i) v_(i, j) = -v_(i, j);
      d_[j] = std::abs(d_[j]);
    }
    return converged;
  }

  cpu::BandedQr Band() const { return {d_, e_, n_, std::numeric_limits<T>::epsilon()}; }

  int n_;
  Matrix a_, u_, v_;
  Matrix x_, y_;  // vectors
  Matrix taus_;   // of the reflections in columns, and of those in rows
  double* d_;
  double* e_;
};

template <class T>
auto SelectSmallDecomposer() {
  return SmallDecomposer<T>::Run;
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#if HWY_ONCE
namespace cofactor {

template <class T>
bool cpu::DecomposeSmall(const DecompositionShape& shape, T* a, T* u, T* v, T* values,
                         std::byte* scratch) {
  HWY_EXPORT_T(Targets, SelectSmallDecomposer<T>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)()(shape, a, u, v, values, scratch);
}

template decltype(cpu::DecomposeSmall<float>) cpu::DecomposeSmall<float>;
template decltype(cpu::DecomposeSmall<double>) cpu::DecomposeSmall<double>;

}  // namespace cofactor
#endif
