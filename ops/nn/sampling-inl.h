// Bilinear sampling of one point in each lane; see lane-inl.h.
#if defined(COFACTOR_NN_SAMPLING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_NN_SAMPLING_INL_H_
#undef COFACTOR_NN_SAMPLING_INL_H_
#else
#define COFACTOR_NN_SAMPLING_INL_H_
#endif

#include "cofactor/ops/lanes/lane-inl.h"
#include "cofactor/ops/nn/problem.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

template <Scalar V>
COFACTOR_PORTABLE V Floor(V x) {
  return floor(x);
}

// The two whole positions around a coordinate.
template <class V>
struct LinearTaps {
  COFACTOR_PORTABLE LinearTaps(V coordinate, int size, bool align_corners) {
    const V zero = Splat<V>(0);
    const V one = Splat<V>(1);
    const V last = Splat<V>(size - 1);
    const V unit = (coordinate + one) * Splat<V>(0.5);
    const V x = align_corners ? unit * last : unit * Splat<V>(size) - Splat<V>(0.5);
    wanted[0] = Floor(x);
    wanted[1] = wanted[0] + one;
    weights[0] = wanted[1] - x;
    weights[1] = x - wanted[0];
    for (int i = 0; i < 2; ++i)
      inside[i] = IfThenElse(wanted[i] > last, last, Larger(wanted[i], zero));
  }

  V wanted[2];
  V inside[2];  // the nearest in the image, also to NaN
  V weights[2];
};

// fetch(offsets) gives pixels of one channel.
template <class V, class Fetch>
COFACTOR_PORTABLE V Interpolate(const SamplingProblem& p, const LinearTaps<V>& down,
                                const LinearTaps<V>& across, Fetch fetch) {
  V sum = Splat<V>(0);
  for (int i = 0; i < 2; ++i) {
    for (int j = 0; j < 2; ++j) {
      const V pixel = fetch(MulAdd(down.inside[i], Splat<V>(p.width), across.inside[j]));
      const auto exists =
          And(down.inside[i] == down.wanted[i], across.inside[j] == across.wanted[j]);
      sum = MulAdd(p.zeros ? IfThenElse(exists, pixel, Splat<V>(0)) : pixel,
                   down.weights[i] * across.weights[j], sum);
    }
  }
  return sum;
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
