// Spellings for code that the host compiler, nvcc and NVRTC all compile. NVRTC has no standard
// library, so headers built on this one include none; it has the math functions built in.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>  // NOLINT(modernize-deprecated-headers): the overloads must be global, as in CUDA
#include <string.h>  // NOLINT(modernize-deprecated-headers)
#endif

#ifdef __CUDACC__
#define COFACTOR_PORTABLE __host__ __device__ __forceinline__
#else
#define COFACTOR_PORTABLE inline __attribute__((always_inline))
#endif

// On the GPU an array stays in registers only if every loop over it is unrolled. Loops with a
// run-time count are left alone, and the host compiler decides for itself.
#ifdef __CUDA_ARCH__
#define COFACTOR_UNROLL _Pragma("unroll")
#else
#define COFACTOR_UNROLL
#endif

namespace cofactor {

// Element counts and offsets: int64_t without <cstdint>.
using Index = long;
static_assert(sizeof(Index) == 8);

}  // namespace cofactor
