// Three of the models as an expert would write them: one pass, everything in registers, no pivoting
// and no checks. They mark what a compiler can reach.
#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#else
#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 64")
#endif
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FOR(i, n) UNROLL for (int i = 0; i < (n); ++i)

namespace by_hand {

struct Arguments {
  const float* in[8];
  float* out[4];
  int64_t batch, steps;
};

template <class T, int kM, int kN>
struct Mat {
  T a[kM][kN];
  INLINE T* operator[](int i) { return a[i]; }
  INLINE const T* operator[](int i) const { return a[i]; }
  INLINE Mat<T, kN, kM> Transposed() const {
    Mat<T, kN, kM> r;
    FOR(i, kM) FOR(j, kN) r[j][i] = a[i][j];
    return r;
  }
};
template <class T, class U, int kM, int kK, int kN>
INLINE auto operator*(const Mat<T, kM, kK>& a, const Mat<U, kK, kN>& b) {
  Mat<decltype(T() * U()), kM, kN> r;
  FOR(i, kM) FOR(j, kN) {
    r[i][j] = a[i][0] * b[0][j];
    FOR(k, kK - 1) r[i][j] += a[i][k + 1] * b[k + 1][j];
  }
  return r;
}
template <class T, int kM, int kN>
INLINE auto operator+(Mat<T, kM, kN> a, const Mat<T, kM, kN>& b) {
  FOR(i, kM) FOR(j, kN) a[i][j] += b[i][j];
  return a;
}
template <class T, int kM, int kN>
INLINE auto operator-(Mat<T, kM, kN> a, const Mat<T, kM, kN>& b) {
  FOR(i, kM) FOR(j, kN) a[i][j] -= b[i][j];
  return a;
}

// In place. Returns the determinant.
template <class T, int kN>
INLINE T Invert(Mat<T, kN, kN>& a) {
  T det = T() + 1.0F;
  FOR(k, kN) {
    det *= a[k][k];
    const T d = 1.0F / a[k][k];
    a[k][k] = T() + 1.0F;
    FOR(j, kN) a[k][j] *= d;
    FOR(i, kN) if (i != k) {
      const T f = a[i][k];
      a[i][k] = T();
      FOR(j, kN) a[i][j] -= f * a[k][j];
    }
  }
  return det;
}

// One item, in a thread of a GPU or in scalars.
struct One {
  using T = float;
  int64_t item;
  INLINE T Get(const float* p, int64_t size, int64_t at) const { return p[item * size + at]; }
  INLINE void Put(float* p, int64_t size, int64_t at, T v) const { p[item * size + at] = v; }
  static INLINE T Log(T v) { return logf(v); }
};

template <int kM, int kN, class W>
INLINE auto Load(W w, const float* p, int64_t size = kM * kN, int64_t at = 0) {
  Mat<typename W::T, kM, kN> r;
  FOR(i, kM) FOR(j, kN) r[i][j] = w.Get(p, size, at + i * kN + j);
  return r;
}
template <class T, int kM, int kN, class W>
INLINE void Store(W w, const Mat<T, kM, kN>& a, float* p, int64_t size = kM * kN, int64_t at = 0) {
  FOR(i, kM) FOR(j, kN) w.Put(p, size, at + i * kN + j, a[i][j]);
}

// in: z, x, P, q, r, A, H. out: states, P, log-likelihood.
template <int kN, int kM, class W>
INLINE void Kalman(W w, const Arguments& g) {
  using T = typename W::T;
  const auto transition = Load<kN, kN>(One{0}, g.in[5]);
  const auto observation = Load<kM, kN>(One{0}, g.in[6]);
  auto x = Load<kN, 1>(w, g.in[1]);
  auto p = Load<kN, kN>(w, g.in[2]);
  T ll = T();
  for (int64_t t = 0; t < g.steps; ++t) {
    x = transition * x;
    p = transition * p * transition.Transposed();
    FOR(i, kN) p[i][i] += g.in[3][i];
    const auto y = Load<kM, 1>(w, g.in[0], g.steps * kM, t * kM) - observation * x;
    const auto hp = observation * p;
    auto s = hp * observation.Transposed();
    FOR(i, kM) s[i][i] += g.in[4][i];
    const T det = Invert(s);
    const auto gain = p * observation.Transposed() * s;
    x = x + gain * y;
    p = p - gain * hp;
    ll -= 0.5F * ((y.Transposed() * s * y)[0][0] + W::Log(det));
    Store(w, x, g.out[0], g.steps * kN, t * kN);
  }
  Store(w, p, g.out[1]);
  w.Put(g.out[2], 1, 0, ll);
}

// in: points, observed, weight, R, t. out: R, t, covariance.
template <class W>
INLINE void Pose(W w, const Arguments& g) {
  using T = typename W::T;
  auto rotation = Load<3, 3>(w, g.in[3]);
  auto t = Load<3, 1>(w, g.in[4]);
  Mat<T, 6, 6> h;
  for (int iteration = 0; iteration < 3; ++iteration) {
    Mat<T, 6, 1> b = {};
    h = {};
    for (int k = 0; k < 24; ++k) {
      const auto p = rotation * Load<3, 1>(w, g.in[0], 72, 3 * k) + t;
      const T d = 1.0F / p[2][0], u = p[0][0] * d, v = p[1][0] * d, o = T(),
              weight = w.Get(g.in[2], 24, k);
      const T jacobian[2][6] = {{d, o, -u * d, -u * v, 1.0F + u * u, -v},
                                {o, d, -v * d, -1.0F - v * v, u * v, u}};
      const T r[2] = {w.Get(g.in[1], 48, 2 * k) - u, w.Get(g.in[1], 48, 2 * k + 1) - v};
      FOR(row, 2) FOR(i, 6) {
        const T s = jacobian[row][i] * weight;
        b[i][0] += s * r[row];
        FOR(j, 6) if (j <= i) h[i][j] += s * jacobian[row][j];
      }
    }
    FOR(i, 6) {
      h[i][i] += 0.25F;
      FOR(j, 6) if (j > i) h[i][j] = h[j][i];
    }
    Invert(h);
    const auto s = h * b;
    const T x = 0.5F * s[3][0], y = 0.5F * s[4][0], z = 0.5F * s[5][0], o = T(),
            f = 2.0F / (1.0F + x * x + y * y + z * z);
    const Mat<T, 3, 3> hat = {{{o, -z, y}, {z, o, -x}, {-y, x, o}}};
    auto turn = hat + hat * hat;
    FOR(i, 3) {
      FOR(j, 3) turn[i][j] *= f;
      turn[i][i] += 1.0F;
    }
    rotation = turn * rotation;
    t = turn * t;
    FOR(i, 3) t[i][0] += s[i][0];
  }
  Store(w, rotation, g.out[0]);
  Store(w, t, g.out[1]);
  Store(w, h, g.out[2]);
}

template <int kN, int kM>
struct KalmanModel {
  template <class W>
  static INLINE void Run(W w, const Arguments& g) {
    Kalman<kN, kM>(w, g);
  }
};

struct PoseModel {
  template <class W>
  static INLINE void Run(W w, const Arguments& g) {
    Pose(w, g);
  }
};

}  // namespace by_hand
