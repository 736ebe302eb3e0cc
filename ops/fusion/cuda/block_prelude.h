// What the source of a block kernel builds on. Only NVRTC compiles this.
#pragma once

#include "cofactor/ops/fusion/cuda/prelude.h"

namespace cofactor::fusion {

// Rows of a value in shared memory, with kSize numbers in each; see BlockBuffer. With a kRowPitch
// of 0 all rows have the same.
template <class T, unsigned kRows, unsigned kSize, unsigned kLine, unsigned kGap,
          unsigned kRowPitch>
struct Buffer {
  static __device__ unsigned Place(unsigned e) { return e + e / kLine * kGap; }

  // Elements of a row, kStride apart.
  template <unsigned kLength, unsigned kStride>
  struct Block {
    // At a constant offset where that is possible, so that neighbours are read as one vector.
    __device__ T& operator[](unsigned e) const {
      constexpr bool kRegular = kGap == 0 || kStride % kLine == 0 ||
                                (kStride == 1 && (kLength % kLine == 0 || kLine % kLength == 0));
      return kRegular ? (row + Place(first))[Place(e * kStride)] : row[Place(first + e * kStride)];
    }

    T* row;
    unsigned first;
  };

  template <unsigned kLength, unsigned kStride = 1>
  __device__ Block<kLength, kStride> At(unsigned row, unsigned block) const {
    return {data + row * kRowPitch, block / kStride * kStride * kLength + block % kStride};
  }

  // Calls body(row, the position in it, the number) for the first `rows`.
  template <class Body>
  __device__ void ForEach(unsigned rows, Body body) const {
#pragma unroll 4
    for (unsigned e = threadIdx.x; e < rows * kSize; e += blockDim.x)
      body(e / kSize, e % kSize, data[e / kSize * kRowPitch + Place(e % kSize)]);
  }

  // Rows past the end of the batch repeat its last. WaitForStaging and a barrier must follow.
  __device__ void Load(const T* all, Index first, unsigned count) const {
    const T* const from = kRowPitch == 0 ? all : all + first * kSize;
    ForEach(kRowPitch == 0 ? 1 : kRows, [&](unsigned row, unsigned e, T& staged) {
      StartCopy(from + (min(row, count - 1) * kSize + e), &staged);
    });
  }

  __device__ void Store(T* all, Index first, unsigned count) const {
    T* const to = all + first * kSize;
    ForEach(count, [&](unsigned row, unsigned e, T staged) { to[row * kSize + e] = staged; });
  }

  T* data;
};

}  // namespace cofactor::fusion
