// The sizes of a thread group and of its shared memory, which the host needs to choose a tier.
#pragma once

#include "cofactor/runtime/kernel/portable.h"

namespace cofactor::cuda {

inline constexpr int kSmallestGroup = 8;
inline constexpr int kMaxGroup = 256;
// Blocks must not be tiny, or starting them takes longer than running them.
inline constexpr int kThreadsPerBlockOfGroups = 128;

// Groups that share a warp start in different banks.
inline Index PaddedGroupBytes(Index bytes) { return (bytes + 95) / 128 * 128 + 32; }

}  // namespace cofactor::cuda
