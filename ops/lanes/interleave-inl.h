// Moves between consecutive items in memory and vectors that hold one element of each item.
#if defined(COFACTOR_LANES_INTERLEAVE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_INTERLEAVE_INL_H_
#undef COFACTOR_LANES_INTERLEAVE_INL_H_
#else
#define COFACTOR_LANES_INTERLEAVE_INL_H_
#endif

#include <algorithm>
#include <utility>

#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/runtime/tensor/dtype.h"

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
// before. Each element has kBanks consecutive vectors.
template <class T, int kBanks = 1, class Tag = hn::ScalableTag<T>>
struct Interleaver {
  using D = Tag;
  using V = hn::Vec<D>;
  using Blocks = std::make_integer_sequence<int, sizeof(V) / 16>;
  static constexpr int kBankLanes = sizeof(V) / sizeof(T);
  static constexpr int kLanes = kBanks * kBankLanes;
  static constexpr int kBlockLanes = 16 / sizeof(T);

  // The vectors of element e get that element of each of kLanes items, which have `size` elements
  // and begin `stride` apart.
  static COFACTOR_PORTABLE void Load(const T* items, Index stride, int size, V* lanes) {
    for (int bank = 0; bank < kBanks; ++bank)
      LoadBank(items + bank * kBankLanes * stride, stride, size, lanes + bank);
  }
  static COFACTOR_PORTABLE void Load(const T* items, int size, V* lanes) {
    Load(items, size, size, lanes);
  }

  static COFACTOR_PORTABLE void Store(const V* lanes, int size, T* items, Index stride) {
    for (int bank = 0; bank < kBanks; ++bank)
      StoreBank(lanes + bank, size, items + bank * kBankLanes * stride, stride);
  }
  static COFACTOR_PORTABLE void Store(const V* lanes, int size, T* items) {
    Store(lanes, size, items, size);
  }

  // Only the first `count` lanes have an item. `staging` has room for all.
  static COFACTOR_PORTABLE void StoreFirst(int count, const V* lanes, int size, T* staging,
                                           T* items) {
    Store(lanes, size, count == kLanes ? items : staging);
    if (count < kLanes) std::copy_n(staging, count * size, items);
  }

 private:
  static COFACTOR_PORTABLE void LoadBank(const T* items, Index stride, int size, V* lanes) {
    if (stride != size && size < 4) {
      for (int i = 0; i < size * kBankLanes; ++i) {
        reinterpret_cast<T*>(lanes + i / kBankLanes * kBanks)[i % kBankLanes] =
            items[i % kBankLanes * stride + i / kBankLanes];
      }
      return;
    }
    if (size == 1) return void(*lanes = hn::LoadU(D(), items));
    if (size == 2) return hn::LoadInterleaved2(D(), items, lanes[0], lanes[kBanks]);
    if (size == 3)
      return hn::LoadInterleaved3(D(), items, lanes[0], lanes[kBanks], lanes[2 * kBanks]);
    for (int next = 0; next < size; next += kBlockLanes) {
      const int e = std::min(next, size - kBlockLanes);
      V rows[kBlockLanes];
      for (int r = 0; r < kBlockLanes; ++r)
        rows[r] = LoadBlocks(items + r * stride + e, kBlockLanes * stride, Blocks());
      TransposeBlocks(rows);
      for (int r = 0; r < kBlockLanes; ++r) lanes[(e + r) * kBanks] = rows[r];
    }
  }

  static COFACTOR_PORTABLE void StoreBank(const V* lanes, int size, T* items, Index stride) {
    if (stride != size && size < 4) {
      for (int i = 0; i < size * kBankLanes; ++i) {
        items[i % kBankLanes * stride + i / kBankLanes] =
            reinterpret_cast<const T*>(lanes + i / kBankLanes * kBanks)[i % kBankLanes];
      }
      return;
    }
    if (size == 1) return hn::StoreU(*lanes, D(), items);
    if (size == 2) return hn::StoreInterleaved2(lanes[0], lanes[kBanks], D(), items);
    if (size == 3)
      return hn::StoreInterleaved3(lanes[0], lanes[kBanks], lanes[2 * kBanks], D(), items);
    for (int next = 0; next < size; next += kBlockLanes) {
      const int e = std::min(next, size - kBlockLanes);
      V rows[kBlockLanes];
      for (int r = 0; r < kBlockLanes; ++r) rows[r] = lanes[(e + r) * kBanks];
      TransposeBlocks(rows);
      for (int r = 0; r < kBlockLanes; ++r)
        StoreBlocks(rows[r], items + r * stride + e, kBlockLanes * stride, Blocks());
    }
  }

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

  // Within each block, lane r of rows[c] changes places with lane c of rows[r].
  static COFACTOR_PORTABLE void TransposeBlocks(V* rows) {
    const D d;
    if constexpr (kBlockLanes == 2) {
      const V low = hn::InterleaveLower(d, rows[0], rows[1]);
      rows[1] = hn::InterleaveUpper(d, rows[0], rows[1]);
      rows[0] = low;
    } else {
      const V even_low = hn::InterleaveLower(d, rows[0], rows[2]);
      const V even_high = hn::InterleaveUpper(d, rows[0], rows[2]);
      const V odd_low = hn::InterleaveLower(d, rows[1], rows[3]);
      const V odd_high = hn::InterleaveUpper(d, rows[1], rows[3]);
      rows[0] = hn::InterleaveLower(d, even_low, odd_low);
      rows[1] = hn::InterleaveUpper(d, even_low, odd_low);
      rows[2] = hn::InterleaveLower(d, even_high, odd_high);
      rows[3] = hn::InterleaveUpper(d, even_high, odd_high);
    }
  }
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
