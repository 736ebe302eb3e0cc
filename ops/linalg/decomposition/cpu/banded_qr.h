// Implicit QR iterations with Wilkinson's shift, which make a tridiagonal or bidiagonal matrix
// diagonal. Its largest element is near 1. They work in float64 whatever the type of the vectors.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "cofactor/runtime/kernel/portable.h"

namespace cofactor::cpu {

// Turns (x, y) into (c·x + s·y, c·y − s·x).
struct Givens {
  // The one that turns (x, y) into (length, 0).
  Givens(double x, double y) {
    double scale = 1;
    if (x * x + y * y < 0x1p-800) [[unlikely]]
      x *= 0x1p600, y *= 0x1p600, scale = 0x1p-600;
    const double root = std::sqrt(x * x + y * y);
    if (root > 0) c = x / root, s = y / root;
    length = root * scale;
  }

  double c = 1;
  double s = 0;
  double length;
};

class BandedQr {
 public:
  // `e` is beside the diagonal `d`, which gets the values, in no order.
  // A shift is rounded to float64, and a sweep only swaps two values that it cannot tell apart.
  // That bounds the tolerance.
  BandedQr(double* d, double* e, int n, double epsilon)
      : d_(d),
        e_(e),
        n_(n),
        tolerance_(std::max(epsilon / 4, 2 * std::numeric_limits<double>::epsilon())) {}

  // These return whether they converged. turn(rotation, p, q) is to turn two vectors.
  template <class Turn>
  COFACTOR_PORTABLE bool Symmetric(Turn turn) const {
    for (Block b{0, n_ - 1, kSweepsForEach * n_}; Next(b);) {
      if (b.sweeps_left-- == 0) return false;
      double x = d_[b.first] - Shift(d_[b.last - 1], e_[b.last - 1], d_[b.last]);
      double bulge = e_[b.first];
      for (int k = b.first; k < b.last; ++k) {
        const Givens g(x, bulge);
        if (k > b.first) e_[k - 1] = g.length;
        const double t = g.s * (d_[k + 1] - d_[k]) + 2 * g.c * e_[k];
        d_[k] += g.s * t;
        d_[k + 1] -= g.s * t;
        x = e_[k] = g.c * t - e_[k];
        if (k + 1 < b.last) bulge = g.s * e_[k + 1], e_[k + 1] *= g.c;
        turn(g, k, k + 1);
      }
    }
    return true;
  }

  // For an upper bidiagonal B, which is Symmetric on Bᵀ·B. The values may be negative.
  template <class TurnLeft, class TurnRight>
  COFACTOR_PORTABLE bool Bidiagonal(TurnLeft turn_left, TurnRight turn_right) const {
    for (Block b{0, n_ - 1, kSweepsForEach * n_}; Next(b);) {
      if (b.sweeps_left-- == 0) return false;
      int zero = b.last - 1;
      while (zero >= b.first && std::abs(d_[zero]) > b.negligible) --zero;
      if (zero >= b.first) {
        // A sweep would stop at that row, so the rows below take its other element.
        d_[zero] = 0;
        double bulge = std::exchange(e_[zero], 0);
        for (int k = zero + 1; k <= b.last; ++k) {
          const Givens g(d_[k], bulge);
          d_[k] = g.length;
          if (k < b.last) bulge = -g.s * e_[k], e_[k] *= g.c;
          turn_left(g, k, zero);
        }
        continue;
      }
      const int h = b.last - 1;
      const double above = h > b.first ? e_[h - 1] : 0;
      double x = d_[b.first] * d_[b.first] - Shift(d_[h] * d_[h] + above * above, d_[h] * e_[h],
                                                   d_[h + 1] * d_[h + 1] + e_[h] * e_[h]);
      double bulge = d_[b.first] * e_[b.first];
      for (int k = b.first; k < b.last; ++k) {
        const Givens right(x, bulge);
        if (k > b.first) e_[k - 1] = right.length;
        const double beside = right.c * e_[k] - right.s * d_[k];
        const double below = right.c * d_[k + 1];
        const Givens left(right.c * d_[k] + right.s * e_[k], right.s * d_[k + 1]);
        d_[k] = left.length;
        d_[k + 1] = left.c * below - left.s * beside;
        x = e_[k] = left.c * beside + left.s * below;
        if (k + 1 < b.last) bulge = left.s * e_[k + 1], e_[k + 1] *= left.c;
        turn_right(right, k, k + 1);
        turn_left(left, k, k + 1);
      }
    }
    return true;
  }

 private:
  static constexpr int kSweepsForEach = 30;  // two or three are usual

  struct Block {
    int first, last;
    int sweeps_left;
    double negligible = 0x1p-200;  // whose fourth power is still a normal number
  };

  // Moves to the last block in which nothing beside the diagonal is small, if there is one. Small
  // means beside its own neighbours, which keeps the digits of a graded matrix's small values. If
  // that takes half of the sweeps, small beside the whole matrix has to do.
  bool Next(Block& b) const {
    if (2 * b.sweeps_left < kSweepsForEach * n_) b.negligible = tolerance_;
    const auto is_small = [&](int k) {
      return std::abs(e_[k]) <= b.negligible ||
             e_[k] * e_[k] <= tolerance_ * tolerance_ * std::abs(d_[k] * d_[k + 1]);
    };
    while (b.last > 0 && is_small(b.last - 1)) --b.last;
    for (b.first = b.last; b.first > 0 && !is_small(b.first - 1);) --b.first;
    return b.last > 0;
  }

  // The eigenvalue of [[a, b], [b, c]] that is nearer to c.
  static double Shift(double a, double b, double c) {
    const double half_gap = (a - c) / 2;
    return c - b * b / (half_gap + std::copysign(std::sqrt(half_gap * half_gap + b * b), half_gap));
  }

  double* d_;
  double* e_;
  int n_;
  double tolerance_;
};

}  // namespace cofactor::cpu
