// What every CPU tier has in common: it works on a range of the batch.
#pragma once

#include <cstddef>

#include "cofactor/runtime/kernel/portable.h"
#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor::cpu {

// The widest vector of any target, and the matrices of T that have a lane each in it.
inline constexpr int kMaxVectorBytes = 64;
template <class T>
inline constexpr int kGroupOfLanes = kMaxVectorBytes / sizeof(RealType<T>);

// A vector costs the same however few of its lanes are filled.
inline bool FillsLanes(int order, Index count) { return order <= 8 || 4 * count >= order; }

// Works on the items [begin, end), with a workspace that is the caller's alone.
template <class Problem>
using BatchRange = void (*)(const Problem&, Index begin, Index end, std::byte* workspace);

}  // namespace cofactor::cpu
