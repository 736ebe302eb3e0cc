// The tiny tier: one matrix in each SIMD lane. Compiled once for each of Highway's targets.
#include "cofactor/ops/linalg/elimination/cpu/lu_tiers.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/linalg/elimination/cpu/lu_tiny.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/lanes/interleave-inl.h"
#include "cofactor/ops/linalg/elimination/lanes/lu_task-inl.h"
// clang-format on

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// Up to a vector's worth of consecutive items of the batch. Sizes count real numbers.
template <class T>
struct Pack {
  using Io = Interleaver<T>;
  using V = Io::V;

  COFACTOR_PORTABLE void Load(LuProblem::Operand operand, const void* data, int size,
                              V* lanes) const {
    const T* items = static_cast<const T*>(data);
    const bool direct = count == Io::kLanes && problem.IsDense(operand);
    if (!direct) Collect(operand, items, size);
    Io::Load(direct ? items + first * size : staging, size, lanes);
  }

  COFACTOR_PORTABLE void Store(const V* lanes, int size, void* data) const {
    Io::StoreFirst(count, lanes, size, staging, static_cast<T*>(data) + first * size);
  }

  // Puts the items of an operand side by side. Spare lanes get zeros.
  HWY_NOINLINE void Collect(LuProblem::Operand operand, const T* items, int size) const {
    for (int lane = 0; lane < count; ++lane) {
      std::copy_n(items + problem.batch(first + lane)[operand] * size, size, staging + lane * size);
    }
    std::fill(staging + count * size, staging + Io::kLanes * size, T{0});
  }

  HWY_NOINLINE void LoadPivots(V* pivots) const {
    std::fill_n(staging, Io::kLanes * problem.n, T{0});
    for (int lane = 0; lane < count; ++lane) {
      const Index item = problem.batch(first + lane)[LuProblem::kPivots];
      bool valid = true;
      for (int i = 0; i < problem.n; ++i)
        staging[i * Io::kLanes + lane] = static_cast<T>(problem.GivenPivot(item, i, valid));
      if (!valid) problem.failures.Report(first + lane, kPivotOutOfRange);
    }
    for (int i = 0; i < problem.n; ++i)
      pivots[i] = hn::Load(typename Io::D(), staging + i * Io::kLanes);
  }

  HWY_NOINLINE void StorePivots(const V* pivots) const {
    const int steps = problem.steps();
    Io::Store(pivots, steps, staging);
    int* out = static_cast<int*>(problem.second_result) + first * steps;
    for (int i = 0; i < count * steps; ++i) out[i] = static_cast<int>(staging[i]) + 1;
  }

  HWY_NOINLINE void StoreInfo(V info) const {
    hn::Store(info, typename Io::D(), staging);
    for (int lane = 0; lane < count; ++lane)
      problem.SetInfo(first + lane, static_cast<int>(staging[lane]));
  }

  const LuProblem& problem;
  Index first;
  int count;
  T* staging;
};

// Fetches the matrices that come next, and the memory for their results, while the current ones
// are worked on. The hardware prefetcher would stay idle until they were loaded.
template <LuTask kTask, class V>
struct Prefetcher {
  // So that the smallest matrices, too, are asked for long enough before.
  static constexpr int kLeadBytes = 1024;

  COFACTOR_PORTABLE void operator()(int vectors) const {
    constexpr int kLineBytes = 64;
    const int bytes = vectors * sizeof(V);
    for (int at = 0; at < bytes; at += kLineBytes) {
      __builtin_prefetch(reinterpret_cast<void*>(input + *offset + at));
      if (ReplacesMatrix(kTask)) __builtin_prefetch(reinterpret_cast<void*>(output + *offset + at));
    }
    *offset += bytes;
  }

  uintptr_t input;
  uintptr_t output;
  Index* offset;
};

// With kOrder > 0 the matrices are kOrder×kOrder, loops unroll, and what fits stays in registers.
template <LuTask kTask, int kOrder, class T>
void RunPacks(const LuProblem& p, Index begin, Index end, std::byte* workspace) {
  using Part = RealType<T>;
  using R = Pack<Part>::V;
  using V = LanesOf<T>;
  constexpr int kLanes = Interleaver<Part>::kLanes;
  constexpr int kParts = kIsComplex<V> ? 2 : 1;
  const int m = kOrder > 0 ? kOrder : p.m;
  const int n = kOrder > 0 ? kOrder : p.n;
  const int k = HasRightHandSide(kTask) ? p.k : n;
  V registers[kOrder * (kOrder + 3) + 1];
  V* const b = reinterpret_cast<V*>(workspace);
  V* const spare = b + n * p.k + 2;
  V* const a = kOrder > 0 ? registers : spare;
  V* const column = a + m * n;
  R* const pivots = PartsOf(column + n);
  const View<V> b_view = p.options.rhs_transposed ? View<V>{b, 1, n} : View<V>{b, k, 1};
  const LuLanes<V> lanes{m, n, k, {a, n}, b_view, pivots, column, pivots + n};
  Part* const staging = reinterpret_cast<Part*>(spare + (m + 3) * n);

  for (Index first = begin; first < end; first += kLanes) {
    const Pack<Part> pack{p, first, static_cast<int>(std::min<Index>(kLanes, end - first)),
                          staging};
    pack.Load(LuProblem::kA, p.a, kParts * m * n, PartsOf(a));
    if constexpr (HasRightHandSide(kTask))
      pack.Load(LuProblem::kB, p.b, kParts * n * k, PartsOf(b));
    if constexpr (kTask == LuTask::kLuSolve) pack.LoadPivots(pivots);

    Index ahead = (first + kLanes) * m * n * Index{sizeof(T)} + Prefetcher<kTask, V>::kLeadBytes;
    const Prefetcher<kTask, V> prefetch{reinterpret_cast<uintptr_t>(p.a),
                                        reinterpret_cast<uintptr_t>(p.result), &ahead};
    if (!Factors(kTask) && p.IsDense(LuProblem::kA)) prefetch(m * n);
    const R info = RunLuTask<kTask>(lanes, p.options, prefetch);

    if constexpr (ReplacesMatrix(kTask)) {
      pack.Store(PartsOf(a), kParts * m * n, p.result);
      if constexpr (kTask == LuTask::kFactor) pack.StorePivots(pivots);
    } else if constexpr (kTask == LuTask::kDeterminant) {
      pack.Store(PartsOf(b), kParts, p.result);
      if (p.options.logarithm) pack.Store(PartsOf(b + 1), 1, p.second_result);
    } else {
      pack.Store(PartsOf(b), kParts * n * k, p.result);
    }
    if (p.info != nullptr || (p.check && AnyLane(info > Splat<R>(0)))) pack.StoreInfo(info);
  }
}

// Each unrolled size costs compile time, so only those that gain most have one, and none in the
// baseline for old processors.
template <class T>
constexpr int MaxUnrolledOrder(LuTask task) {
  if (HWY_TARGET == HWY_SSE2) return 0;
  if (kIsComplex<Number<T>>) return task == LuTask::kInverse || task == LuTask::kSolve ? 4 : 0;
  if (task == LuTask::kDeterminant || task == LuTask::kCofactor) return 6;
  return task == LuTask::kInverse || task == LuTask::kSolve || task == LuTask::kCholesky ? 8 : 4;
}

template <LuTask kTask, class T, int kOrder = MaxUnrolledOrder<T>(kTask)>
cpu::LuRange SelectPacks(const LuProblem& p) {
  if constexpr (kOrder < 2) {
    return RunPacks<kTask, 0, T>;
  } else {
    return p.m == kOrder && p.n == kOrder ? RunPacks<kTask, kOrder, T>
                                          : SelectPacks<kTask, T, kOrder - 1>(p);
  }
}

template <class T>
cpu::LuRange SelectTinyLu(const LuProblem& p) {
  return VisitTask(p.task, [&]<LuTask kTask>() { return SelectPacks<kTask, T>(p); });
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#if HWY_ONCE
namespace cofactor {

template <class T>
cpu::LuRange cpu::TinyLu(const LuProblem& problem) {
  HWY_EXPORT_T(Targets, SelectTinyLu<T>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)(problem);
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(cpu::TinyLu);

}  // namespace cofactor
#endif
