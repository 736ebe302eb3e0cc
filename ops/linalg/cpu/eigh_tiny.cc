// Eigh with one matrix in each SIMD lane. Compiled once for each of Highway's targets.
#include "cofactor/ops/linalg/cpu/eigh_tiers.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/linalg/cpu/eigh_tiny.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/linalg/cpu/interleave-inl.h"
#include "cofactor/ops/linalg/lanes/jacobi-inl.h"
// clang-format on

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// With kOrder > 0 the order is a constant. Beside the rotations the loads and stores cost little,
// so all pass through a staging area, which lets the last vector be partly filled.
template <int kOrder, class T>
void RunEighPacks(const EighProblem& p, Index begin, Index end, std::byte* workspace) {
  using Io = Interleaver<T>;
  using V = Io::V;
  const int n = kOrder > 0 ? kOrder : p.n;
  V* const a = reinterpret_cast<V*>(workspace);
  V* const vectors = a + n * n;
  T* const staging = reinterpret_cast<T*>(vectors + n * n);
  for (Index first = begin; first < end; first += Io::kLanes) {
    const Index count = std::min<Index>(Io::kLanes, end - first);
    std::fill(std::copy_n(static_cast<const T*>(p.a) + first * n * n, count * n * n, staging),
              staging + Io::kLanes * n * n, T{0});
    Io::Load(staging, n * n, a);

    const V info = JacobiEigh<V>{n, {a, n}, {vectors, n}, p.vectors != nullptr}.Run(p.upper);

    for (int i = 0; i < n; ++i) a[i] = a[i * (n + 1)];
    Io::Store(a, n, staging);
    std::copy_n(staging, count * n, static_cast<T*>(p.values) + first * n);
    if (p.vectors != nullptr) {
      Io::Store(vectors, n * n, staging);
      std::copy_n(staging, count * n * n, static_cast<T*>(p.vectors) + first * n * n);
    }
    hn::Store(info, typename Io::D(), staging);
    for (int lane = 0; lane < count; ++lane)
      p.SetInfo(first + lane, static_cast<int>(staging[lane]));
  }
}

template <class T>
cpu::EighRange SelectTinyEigh(int n) {
  return n == 3 ? RunEighPacks<3, T> : RunEighPacks<0, T>;
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#if HWY_ONCE
namespace cofactor {

template <class T>
cpu::EighRange cpu::TinyEigh(int n) {
  HWY_EXPORT_T(Targets, SelectTinyEigh<T>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)(n);
}

template cpu::EighRange cpu::TinyEigh<float>(int);
template cpu::EighRange cpu::TinyEigh<double>(int);

}  // namespace cofactor
#endif
