#pragma once

namespace cofactor::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kWholeWarp = 0xffffffff;

}  // namespace cofactor::cuda
