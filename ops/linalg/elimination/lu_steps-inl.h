// The small and large tiers. Both copy a matrix into a workspace, factor and substitute there, and
// copy the result out. What they share is written here, as steps on single elements. The rest is
// supplied by an engine: SIMD or LAPACK on the CPU, a block of threads or the libraries on a GPU.
//
// - Measure() sets state().largest to the greatest Magnitude(i, j), or 0.
// - ForEach<step>(m, n) calls Do<step>(i, j) for all i < m and j < n, in any order.
// - Factor() is LAPACK's getrf on matrix(), into pivots().
// - Cholesky() is potrf on its lower triangle, and leaves the first pivot that fails not positive.
// - Substitute(Triangle) replaces rhs() by T⁻¹·rhs().
#if defined(COFACTOR_LINALG_LU_STEPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LINALG_LU_STEPS_INL_H_
#undef COFACTOR_LINALG_LU_STEPS_INL_H_
#else
#define COFACTOR_LINALG_LU_STEPS_INL_H_
#endif

#include "cofactor/ops/linalg/elimination/lanes/determinant-inl.h"
#include "cofactor/ops/linalg/elimination/lu_layout.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

enum class LuStep {
  kLoad,
  kInspect,
  kFindOrder,
  kStoreFactors,
  kScaleRows,
  kLoadRhs,
  kAdjugate,
  kStore
};

// T is the upper or lower triangle of the matrix, or the transpose of that.
struct Triangle {
  bool upper;
  bool transposed;
  bool unit_diagonal;
};

// One item of the batch, and the workspace that it has. An Offset can count its elements.
template <LuTask kTask, class T, class Offset = Index>
class LuItem {
 public:
  using R = RealOf<T>;

  struct State {
    R largest;  // infinite if any element that is read is not finite
    int info;
    PivotProduct<T> product;
  };
  static_assert(sizeof(State) <= LuLayout::kStateBytes);

  COFACTOR_PORTABLE LuItem(const LuProblem& problem, const LuLayout& layout, char* memory,
                           Index item)
      : p_(problem),
        layout_(layout),
        memory_(memory),
        item_(item),
        operands_(problem.batch(item)) {}

  COFACTOR_PORTABLE State& state() const { return *At<State>(0); }
  COFACTOR_PORTABLE View<T> matrix() const {
    return {At<T>(layout_.matrix), 1, layout_.column_stride};
  }
  COFACTOR_PORTABLE View<T> rhs() const { return {At<T>(layout_.rhs), layout_.row_stride, 1}; }
  // From 1, as in LAPACK.
  COFACTOR_PORTABLE int* pivots() const { return At<int>(layout_.pivots); }
  // Row i of the factors came from row order()[i] of the matrix.
  COFACTOR_PORTABLE int* order() const { return At<int>(layout_.order); }

  COFACTOR_PORTABLE const T* given_matrix() const {
    return static_cast<const T*>(p_.a) + operands_[LuProblem::kA] * p_.m * p_.n;
  }
  COFACTOR_PORTABLE const T* given_rhs() const {
    return static_cast<const T*>(p_.b) + operands_[LuProblem::kB] * p_.n * p_.k;
  }
  COFACTOR_PORTABLE T* result() const {
    return static_cast<T*>(p_.result) + item_ * p_.n * (HasRightHandSide(kTask) ? p_.k : p_.m);
  }

  // Whether the matrix is loaded as it is.
  COFACTOR_PORTABLE bool ordinary() const { return finite() && !scaled(); }
  COFACTOR_PORTABLE bool failed() const {
    return SingularIsFailure(kTask) ? state().info != 0 : state().info < 0;
  }

  // Reads the diagonal itself, since the libraries' own `info` cannot be relied on.
  COFACTOR_PORTABLE bool PivotFails(int i) const {
    return kTask == LuTask::kCholesky ? !(Re(matrix()(i, i)) > 0) : IsZero(matrix()(i, i));
  }

  COFACTOR_PORTABLE R Magnitude(int i, int j) const {
    const R magnitude = MagnitudeOrInfinity(Given(i, j));
    return IsMultiplier(i, j) && magnitude < Infinity<R>() ? 0 : magnitude;
  }

  // What LuStep::kLoad does if the matrix turns out to be ordinary().
  COFACTOR_PORTABLE void LoadAsItIs(int i, int j) const { matrix()(i, j) = Given(i, j); }

  template <LuStep kStep>
  COFACTOR_PORTABLE void Do(int i, int j) const {
    if constexpr (kStep == LuStep::kLoad) Load(i, j);
    if constexpr (kStep == LuStep::kInspect) Inspect(i);
    if constexpr (kStep == LuStep::kFindOrder) FindOrder();
    if constexpr (kStep == LuStep::kStoreFactors)
      kTask == LuTask::kCholesky ? StoreCholesky(i, j) : StoreFactors(i, j);
    if constexpr (kStep == LuStep::kScaleRows) ScaleRows(i, j);
    if constexpr (kStep == LuStep::kLoadRhs) LoadRhs(i, j);
    if constexpr (kStep == LuStep::kAdjugate) Adjugate(j);
    if constexpr (kStep == LuStep::kStore) Store(i, j);
  }

 private:
  // The libraries mishandle subnormal pivots, so a matrix of tiny elements is scaled up by this.
  static constexpr int kScaleExponent = sizeof(R) == 4 ? 60 : 500;
  static constexpr R kRootOfScale = static_cast<R>(ByPrecision<R>(0x1p30, 0x1p250));
  static constexpr R kScale = kRootOfScale * kRootOfScale;

  template <class U>
  COFACTOR_PORTABLE U* At(Index offset) const {
    return reinterpret_cast<U*>(memory_ + offset);
  }
  COFACTOR_PORTABLE R* exponents() const { return At<R>(layout_.exponents); }

  COFACTOR_PORTABLE bool finite() const { return state().largest < Infinity<R>(); }
  COFACTOR_PORTABLE bool scaled() const { return state().largest < 1 / kScale; }
  COFACTOR_PORTABLE R scale() const { return scaled() ? kScale : 1; }
  static COFACTOR_PORTABLE bool IsMultiplier(int i, int j) {
    return kTask == LuTask::kLuSolve && i > j;
  }

  // It loads even what it drops, so that a GPU has no branch between the loads.
  COFACTOR_PORTABLE T Given(int i, int j) const {
    const bool mirrored = kTask == LuTask::kCholesky && p_.options.upper;
    const T element = given_matrix()[mirrored ? Offset{j} * p_.n + i : Offset{i} * p_.n + j];
    if (kTask == LuTask::kTriangularSolve && !p_.options.Reads(i, j))
      return Splat<T>(i == j ? 1 : 0);
    return kTask == LuTask::kCholesky && j >= i ? FromReal<T>(i == j ? Re(element) : 0) : element;
  }

  // The offset of element (i, j) of the n×k matrix B or X.
  COFACTOR_PORTABLE Offset RhsOffset(int i, int j) const {
    return p_.options.rhs_transposed ? Offset{j} * p_.n + i : Offset{i} * p_.k + j;
  }

  COFACTOR_PORTABLE T AsSolved(T x) const { return p_.options.ConjugatesRhs(kTask) ? Conj(x) : x; }

  // The libraries never see NaN: they get the identity instead.
  COFACTOR_PORTABLE void Load(int i, int j) const {
    const T element = IsMultiplier(i, j) ? Given(i, j) : Given(i, j) * scale();
    matrix()(i, j) = finite() ? element : Splat<T>(i == j ? 1 : 0);
  }

  // The pivots before `first` are known to be good.
  COFACTOR_PORTABLE void Inspect(int first) const {
    int info = finite() ? 0 : kInfoNotFinite;
    for (int i = first; i < p_.steps() && info == 0; ++i) {
      if (PivotFails(i)) info = i + 1;
    }
    state().info = info;
    p_.SetInfo(item_, info);
    if constexpr (kTask == LuTask::kDeterminant || kTask == LuTask::kCofactor) MultiplyPivots();
    if constexpr (kTask == LuTask::kDeterminant) StoreDeterminant();
  }

  COFACTOR_PORTABLE void MultiplyPivots() const {
    auto product = PivotProduct<T>::One();
    for (int i = 0; i < p_.n; ++i)
      exponents()[i] = product.Multiply(matrix()(i, i), pivots()[i] != i + 1);
    const int degree = kTask == LuTask::kCofactor ? p_.n - 1 : p_.n;
    if (scaled()) product.exponent -= static_cast<R>(degree) * kScaleExponent;
    state().product = product;
  }

  COFACTOR_PORTABLE void StoreDeterminant() const {
    const PivotProduct<T>& product = state().product;
    const auto info = static_cast<R>(state().info);
    const T first = p_.options.logarithm ? product.Sign(info) : product.Determinant(info);
    static_cast<T*>(p_.result)[item_] = failed() ? NotANumber<T>() : first;
    if (p_.options.logarithm)
      static_cast<R*>(p_.second_result)[item_] = failed() ? NotANumber<R>() : product.LogAbs(info);
  }

  COFACTOR_PORTABLE void FindOrder() const {
    for (int i = 0; i < p_.n; ++i) order()[i] = i;
    bool valid = true;
    for (int i = 0; i < p_.n && kTask != LuTask::kTriangularSolve; ++i) {
      const int other =
          Factors(kTask) ? pivots()[i] - 1 : p_.GivenPivot(operands_[LuProblem::kPivots], i, valid);
      const int displaced = order()[i];
      order()[i] = order()[other];
      order()[other] = displaced;
    }
    if (!valid) p_.failures.Report(item_, kPivotOutOfRange);
  }

  COFACTOR_PORTABLE void StoreFactors(int i, int j) const {
    const T element = i <= j && scaled() ? matrix()(i, j) * (1 / kScale) : matrix()(i, j);
    int* const stored_pivots = static_cast<int*>(p_.second_result) + item_ * p_.steps();
    result()[Offset{i} * p_.n + j] = failed() ? NotANumber<T>() : element;
    if (i == j) stored_pivots[i] = pivots()[i];
  }

  COFACTOR_PORTABLE void StoreCholesky(int i, int j) const {
    const View<T> factor = p_.options.upper ? matrix().Transposed() : matrix();
    T element = factor(i, j) * (scaled() ? 1 / kRootOfScale : R{1});
    if (!p_.options.Reads(i, j)) element = {};
    if (i == j) element = FromReal<T>(Re(element));
    result()[Offset{i} * p_.n + j] = failed() ? NotANumber<T>() : element;
  }

  // U = D·Ũ, as in CofactorsFromLu.
  COFACTOR_PORTABLE void ScaleRows(int i, int j) const {
    if (i <= j) matrix()(i, j) = MulByFloorPow2(matrix()(i, j), -exponents()[i]);
  }

  COFACTOR_PORTABLE void LoadRhs(int i, int j) const {
    if constexpr (HasRightHandSide(kTask)) {
      const int row = p_.options.transposed ? i : order()[i];
      const T given = given_rhs()[RhsOffset(row, j)];
      rhs()(i, j) = AsSolved(given) * scale();
    } else {
      rhs()(i, j) = FromReal<T>(i == j ? (kTask == LuTask::kInverse ? scale() : 1) : 0);
    }
  }

  // Turns column j of Ũ⁻ᵀ into that of ±adj(U)ᵀ. Only a singular matrix needs the slower
  // recurrence.
  COFACTOR_PORTABLE void Adjugate(int j) const {
    const PivotProduct<T> product = state().product;
    const View<T> y = rhs().From(j);
    const bool singular = state().info > 0;
    if (singular) AdjugateRow(matrix(), p_.n, j, y);
    const T factor = singular ? FromReal<T>(product.parity) : product.mantissa * product.parity;
    for (int i = 0; i < p_.n; ++i)
      y(i, 0) = MulByFloorPow2(factor * y(i, 0),
                               product.exponent - exponents()[i] - product.CofactorHeadroom());
  }

  COFACTOR_PORTABLE void Store(int i, int j) const {
    const int row = HasRightHandSide(kTask) && !p_.options.transposed ? i : order()[i];
    const Offset offset = kTask == LuTask::kInverse ? RhsOffset(j, row) : RhsOffset(row, j);
    const R headroom = kTask == LuTask::kCofactor ? state().product.CofactorHeadroom() : 0;
    const T element = headroom == 0 ? AsSolved(rhs()(i, j)) : MulByFloorPow2(rhs()(i, j), headroom);
    result()[offset] = failed() ? NotANumber<T>() : element;
  }

  const LuProblem& p_;
  const LuLayout& layout_;
  char* memory_;
  Index item_;
  Strided<3>::Offsets operands_;
};

// An inverse is found as the transpose of the solution of Aᵀ·X = I. That gives it a small residual
// X·A − I, as LAPACK's has, and as the tiny tier's has.
#ifdef __NVCC__
#pragma nv_exec_check_disable
#endif
template <LuTask kTask, class Engine>
COFACTOR_PORTABLE void RunLuSteps(const LuProblem& p, Engine& engine) {
  engine.Measure();
  engine.template ForEach<LuStep::kLoad>(p.m, p.n);
  if constexpr (kTask == LuTask::kCholesky) {
    if (p.n > 0) engine.Cholesky();
  } else if constexpr (Factors(kTask)) {
    if (p.steps() > 0) engine.Factor();
  }
  engine.template ForEach<LuStep::kInspect>(1, 1);
  if constexpr (kTask == LuTask::kFactor || kTask == LuTask::kCholesky) {
    engine.template ForEach<LuStep::kStoreFactors>(p.m, p.n);
  } else if constexpr (kTask != LuTask::kDeterminant) {
    engine.template ForEach<LuStep::kFindOrder>(1, 1);
    if (p.n == 0 || p.k == 0) return;
    if constexpr (kTask == LuTask::kCofactor) engine.template ForEach<LuStep::kScaleRows>(p.n, p.n);
    engine.template ForEach<LuStep::kLoadRhs>(p.n, p.k);
    const bool transposed = !HasRightHandSide(kTask) || p.options.transposed;
    if constexpr (kTask == LuTask::kTriangularSolve) {
      engine.Substitute({p.options.upper, transposed, p.options.unit_diagonal});
    } else {
      // L and then U, or Uᵀ and then Lᵀ.
      engine.Substitute({transposed, transposed, !transposed});
      if constexpr (kTask == LuTask::kCofactor) engine.template ForEach<LuStep::kAdjugate>(1, p.n);
      engine.Substitute({!transposed, transposed, transposed});
    }
    engine.template ForEach<LuStep::kStore>(p.n, p.k);
  }
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
