// Moves between consecutive items in memory and vectors that hold one element of each item.
#if defined(COFACTOR_LINALG_CPU_INTERLEAVE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LINALG_CPU_INTERLEAVE_INL_H_
#undef COFACTOR_LINALG_CPU_INTERLEAVE_INL_H_
#else
#define COFACTOR_LINALG_CPU_INTERLEAVE_INL_H_
#endif

#include <algorithm>
#include <utility>

#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/runtime/dtype.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// The lane type for elements of the type T.
template <class T, class R = hn::Vec<hn::ScalableTag<RealType<T>>>>
using LanesOf = std::conditional_t<std::is_floating_point_v<T>, R, Complex<R>>;

// An array of lanes as one of real vectors.
template <class V>
COFACTOR_PORTABLE RealOf<V>* PartsOf(V* lanes) {
  return reinterpret_cast<RealOf<V>*>(lanes);
}

// The loads and stores do the moves between 128-bit blocks, which leaves only cheap shuffles within
// them. A size that is no multiple of a block costs no masks: its last block overlaps the one
// before.
template <class T>
struct Interleaver {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  using Blocks = std::make_integer_sequence<int, sizeof(V) / 16>;
  static constexpr int kLanes = sizeof(V) / sizeof(T);
  static constexpr int kBlockLanes = 16 / sizeof(T);

  // lanes[e] gets element e of each of kLanes items, which have `size` elements.
  static COFACTOR_PORTABLE void Load(const T* items, int size, V* lanes) {
    if (size < kBlockLanes) {
      HWY_ALIGN T elements[kLanes];
      for (int e = 0; e < size; ++e) {
        for (int lane = 0; lane < kLanes; ++lane) elements[lane] = items[lane * size + e];
        lanes[e] = hn::Load(D(), elements);
      }
      return;
    }
    for (int next = 0; next < size; next += kBlockLanes) {
      const int e = std::min(next, size - kBlockLanes);
      V rows[kBlockLanes];
      for (int r = 0; r < kBlockLanes; ++r)
        rows[r] = LoadBlocks(items + r * size + e, kBlockLanes * size, Blocks());
      TransposeBlocks(rows, lanes + e);
    }
  }

  static COFACTOR_PORTABLE void Store(const V* lanes, int size, T* items) {
    if (size < kBlockLanes) {
      HWY_ALIGN T elements[kLanes];
      for (int e = 0; e < size; ++e) {
        hn::Store(lanes[e], D(), elements);
        for (int lane = 0; lane < kLanes; ++lane) items[lane * size + e] = elements[lane];
      }
      return;
    }
    for (int next = 0; next < size; next += kBlockLanes) {
      const int e = std::min(next, size - kBlockLanes);
      V rows[kBlockLanes];
      TransposeBlocks(lanes + e, rows);
      for (int r = 0; r < kBlockLanes; ++r)
        StoreBlocks(rows[r], items + r * size + e, kBlockLanes * size, Blocks());
    }
  }

  // Only the first `count` lanes have an item. `staging` has room for all.
  static COFACTOR_PORTABLE void StoreFirst(int count, const V* lanes, int size, T* staging,
                                           T* items) {
    Store(lanes, size, count == kLanes ? items : staging);
    if (count < kLanes) std::copy_n(staging, count * size, items);
  }

 private:
  template <int... kBlock>
  static COFACTOR_PORTABLE V LoadBlocks(const T* first, Index stride,
                                        std::integer_sequence<int, 0, kBlock...> /*blocks*/) {
    V v = hn::ResizeBitCast(D(), hn::LoadU(hn::Full128<T>(), first));
    ((v = hn::InsertBlock<kBlock>(v, hn::LoadU(hn::Full128<T>(), first + kBlock * stride))), ...);
    return v;
  }

  template <int... kBlock>
  static COFACTOR_PORTABLE void StoreBlocks(V v, T* first, Index stride,
                                            std::integer_sequence<int, kBlock...> /*blocks*/) {
    (hn::StoreU(hn::ExtractBlock<kBlock>(v), hn::Full128<T>(), first + kBlock * stride), ...);
  }

  // Within each block, lane r of out[c] becomes lane c of in[r].
  static COFACTOR_PORTABLE void TransposeBlocks(const V* in, V* out) {
    const D d;
    if constexpr (kBlockLanes == 2) {
      out[0] = hn::InterleaveLower(d, in[0], in[1]);
      out[1] = hn::InterleaveUpper(d, in[0], in[1]);
    } else {
      const V even_low = hn::InterleaveLower(d, in[0], in[2]);
      const V even_high = hn::InterleaveUpper(d, in[0], in[2]);
      const V odd_low = hn::InterleaveLower(d, in[1], in[3]);
      const V odd_high = hn::InterleaveUpper(d, in[1], in[3]);
      out[0] = hn::InterleaveLower(d, even_low, odd_low);
      out[1] = hn::InterleaveUpper(d, even_low, odd_low);
      out[2] = hn::InterleaveLower(d, even_high, odd_high);
      out[3] = hn::InterleaveUpper(d, even_high, odd_high);
    }
  }
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
