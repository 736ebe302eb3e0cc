// Qr, Eigh and Svd with one matrix in each SIMD lane. Compiled once for each of Highway's targets.
#include "cofactor/ops/linalg/decomposition/cpu/tiers.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/linalg/decomposition/cpu/tiny.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/lanes/interleave-inl.h"
#include "cofactor/ops/linalg/decomposition/lanes/decomposition-inl.h"
// clang-format on

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// Moves the items [first, first + count) between memory and lanes. Sizes count real numbers.
template <class T>
struct DensePack {
  using Io = Interleaver<T>;

  HWY_NOINLINE void Load(const void* data, Index size, Io::V* lanes) const {
    const T* items = static_cast<const T*>(data) + first * size;
    if (count < Io::kLanes)
      std::fill(std::copy_n(items, count * size, staging), staging + Io::kLanes * size, T{0});
    Io::Load(count < Io::kLanes ? staging : items, static_cast<int>(size), lanes);
  }

  HWY_NOINLINE void Store(const Io::V* lanes, Index size, void* data) const {
    if (data != nullptr)
      Io::StoreFirst(count, lanes, static_cast<int>(size), staging,
                     static_cast<T*>(data) + first * size);
  }

  Index first;
  int count;
  T* staging;
};

// With kOrder > 0 the matrices are kOrder×kOrder, and loops unroll.
template <Decomposition kTask, int kOrder, class T>
void DecomposePacks(const DecompositionProblem& p, Index begin, Index end, std::byte* workspace) {
  using Part = RealType<T>;
  using V = LanesOf<T>;
  using R = RealOf<V>;
  constexpr int kLanes = Interleaver<Part>::kLanes;
  constexpr Index kParts = kIsComplex<V> ? 2 : 1;
  const DecompositionShape shape = p.shape.Fixed(kTask, kOrder);
  V registers[DecompositionShape{kTask, kOrder, kOrder}.WorkElements()];
  V* const given = reinterpret_cast<V*>(workspace) + shape.WorkElements();
  V* const left = given + shape.m * shape.n;
  V* const right = left + shape.LeftElements();
  R* const values = PartsOf(right + shape.RightElements());
  Part* const staging = reinterpret_cast<Part*>(values + shape.steps());
  const DecompositionSteps<kTask, V> steps{
      shape,
      {shape, kOrder > 0 ? registers : reinterpret_cast<V*>(workspace), 1, 0, false},
      {given, left, values, right}};

  for (Index first = begin; first < end; first += kLanes) {
    const DensePack<Part> pack{first, static_cast<int>(std::min<Index>(kLanes, end - first)),
                               staging};
    pack.Load(p.a, kParts * shape.m * shape.n, PartsOf(given));
    const R info = Decomposer<kTask, V>(steps).Run();
    pack.Store(PartsOf(left), kParts * shape.LeftElements(), p.left);
    pack.Store(values, shape.steps(), p.values);
    pack.Store(PartsOf(right), kParts * shape.RightElements(), p.right);
    hn::Store(info, hn::DFromV<R>(), staging);
    for (int lane = 0; lane < pack.count; ++lane)
      p.SetInfo(first + lane, static_cast<int>(staging[lane]));
  }
}

template <Decomposition kTask, class T>
cpu::DecompositionRange SelectOrder(const DecompositionShape& shape) {
  // Geometry's size is the only one that is worth its compile time.
  constexpr int kUnrolled = std::is_floating_point_v<T> && HWY_TARGET != HWY_SSE2 ? 3 : 0;
  return shape.m == kUnrolled && shape.n == kUnrolled ? DecomposePacks<kTask, kUnrolled, T>
                                                      : DecomposePacks<kTask, 0, T>;
}

template <class T>
cpu::DecompositionRange SelectTinyDecomposition(const DecompositionShape& shape) {
  if (shape.task == Decomposition::kQr) return SelectOrder<Decomposition::kQr, T>(shape);
  if (shape.task == Decomposition::kEigh) return SelectOrder<Decomposition::kEigh, T>(shape);
  return SelectOrder<Decomposition::kSvd, T>(shape);
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#if HWY_ONCE
namespace cofactor {

template <class T>
cpu::DecompositionRange cpu::TinyDecomposition(const DecompositionShape& shape) {
  HWY_EXPORT_T(Targets, SelectTinyDecomposition<T>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)(shape);
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(cpu::TinyDecomposition);

}  // namespace cofactor
#endif
