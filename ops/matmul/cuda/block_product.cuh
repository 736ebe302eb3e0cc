// A product of real matrices inside a block kernel, in which each thread keeps a tile of the result
// in registers. Only NVRTC compiles this.
#pragma once

namespace cofactor::fusion {

// Of an m×k and a k×n matrix for each of the block's rows. Either may be stored as its transpose.
template <class T, int m, int k, int n, bool kTransposedA, bool kTransposedB, int kRows,
          int kThreads>
class BlockProduct {
 public:
  // Returns false, as it has no check.
  static __device__ bool Run(auto a, auto b, auto c) {
    constexpr Tile kTile = BestTile();
    constexpr int kDown = kTile.Down();
    constexpr int kAcross = kTile.Across();
#pragma unroll 1
    for (unsigned task = threadIdx.x; task < kRows * kDown * kAcross; task += kThreads) {
      const unsigned row = task / (kDown * kAcross);
      const auto i = Lines<m, kTile.height, !kTransposedA>(task / kAcross % kDown);
      const auto j = Lines<n, kTile.width, kTransposedB>(task % kAcross);
      T sums[kTile.height][kTile.width] = {};
      const auto add_term = [&](unsigned l) {
#pragma unroll
        for (int r = 0; r < kTile.height; ++r) {
          const T factor = kTransposedA ? a.template Element<m>(row, l, i(r))
                                        : a.template Element<k>(row, i(r), l);
#pragma unroll
          for (int s = 0; s < kTile.width; ++s) {
            sums[r][s] += factor * (kTransposedB ? b.template Element<k>(row, j(s), l)
                                                 : b.template Element<n>(row, l, j(s)));
          }
        }
      };
#pragma unroll 1
      for (unsigned l = 0; l < k / kVector; ++l) {
#pragma unroll
        for (int part = 0; part < kVector; ++part) add_term(l * kVector + part);
      }
#pragma unroll
      for (int l = k - k % kVector; l < k; ++l) add_term(l);
#pragma unroll
      for (int e = 0; e < kTile.height * kTile.width; ++e) {
        c.template Element<n>(row, i(e / kTile.width), j(e % kTile.width)) =
            sums[e / kTile.width][e % kTile.width];
      }
    }
    return false;
  }

 private:
  static constexpr int kVector = 16 / sizeof(T);

  struct Tile {
    constexpr int Down() const { return (m + height - 1) / height; }
    constexpr int Across() const { return (n + width - 1) / width; }

    int height;
    int width;
  };

  // The rows or columns of a tile. Where each is a line in memory, neighbouring threads take
  // neighbouring ones, which lie in different banks. Otherwise a thread's own are neighbours, and
  // are read as a vector. The last tile overlaps another.
  template <int kSize, int kCount, bool kAreLines>
  static __device__ auto Lines(unsigned tile) {
    return [tile](int which) -> unsigned {
      constexpr unsigned kTiles = (kSize + kCount - 1) / kCount;
      if (kSize % kCount == 0) return kAreLines ? tile + which * kTiles : tile * kCount + which;
      return kAreLines ? min(tile + which * kTiles, kSize - 1)
                       : min(tile * kCount, kSize - kCount) + which;
    };
  }

  // The time to load a number, in multiplications.
  static constexpr int LoadCost(int size, int count, bool are_lines) {
    const auto fits = [&](int width) { return (are_lines ? k : size | count) % width == 0; };
    return (fits(kVector) ? 2 : (fits(2) ? 3 : 4));
  }

  // By the instructions of all warps that have work, and then by those of the longest.
  static constexpr Tile BestTile() {
    constexpr int kMaxSums = 192 / sizeof(T);
    Tile best = {1, 1};
    int least = 1 << 30;
    for (Tile tile = {1, 1}; tile.height <= m && tile.height <= 8; ++tile.height) {
      for (tile.width = 1; tile.width <= n && tile.width <= 8; ++tile.width) {
        const int tasks = kRows * tile.Down() * tile.Across();
        const int each = tile.height * tile.width +
                         tile.height * LoadCost(m, tile.height, !kTransposedA) +
                         tile.width * LoadCost(n, tile.width, kTransposedB);
        const int cost = each * ((tasks + 31) / 32 + 2 * ((tasks + kThreads - 1) / kThreads));
        if (tile.height * tile.width <= kMaxSums && cost < least) least = cost, best = tile;
      }
    }
    return best;
  }
};

}  // namespace cofactor::fusion
