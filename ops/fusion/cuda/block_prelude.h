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

  // Of a row that is a matrix with so many columns.
  template <unsigned kColumns>
  __device__ T& Element(unsigned row, unsigned i, unsigned j) const {
    T* const matrix = data + row * kRowPitch;
    return kLine == kColumns ? matrix[i * (kLine + kGap) + j] : matrix[Place(i * kColumns + j)];
  }

  // Calls body(row, the position in it, the piece) for the first `rows`, in pieces of 16 bytes
  // where `all` and the sizes allow it, or else number by number.
  __device__ void ForEach(unsigned rows, const T* all, auto body) const {
    constexpr unsigned kVector = 16 / sizeof(T);
    if constexpr (sizeof(T) >= 4 && kSize % kVector == 0 && (kGap == 0 || kLine % kVector == 0)) {
      if (reinterpret_cast<size_t>(all) % 16 == 0) return ForEachPiece<float4>(rows, body);
    }
    ForEachPiece<T>(rows, body);
  }

  template <class Piece>
  __device__ void ForEachPiece(unsigned rows, auto body) const {
    constexpr unsigned kWidth = sizeof(Piece) / sizeof(T);
#pragma unroll 2
    for (unsigned e = threadIdx.x * kWidth; e < rows * kSize; e += blockDim.x * kWidth) {
      const unsigned row = kRows == 1 ? 0 : e / kSize;
      const unsigned within = e - row * kSize;
      body(row, within, reinterpret_cast<Piece&>(data[row * kRowPitch + Place(within)]));
    }
  }

  // Rows past the end of the batch repeat its last. WaitForStaging and a barrier must follow.
  __device__ void Load(const T* all, Index first, unsigned count) const {
    const T* const from = kRowPitch == 0 ? all : all + first * kSize;
    ForEach(kRowPitch == 0 ? 1 : kRows, all,
            [&]<class Piece>(unsigned row, unsigned e, Piece& staged) {
              StartCopy(reinterpret_cast<const Piece*>(from + (min(row, count - 1) * kSize + e)),
                        &staged);
            });
  }

  __device__ void Store(T* all, Index first, unsigned count) const {
    T* const to = all + first * kSize;
    ForEach(count, all, [&]<class Piece>(unsigned row, unsigned e, Piece& staged) {
      reinterpret_cast<Piece&>(to[row * kSize + e]) = staged;
    });
  }

  T* data;
};

}  // namespace cofactor::fusion
