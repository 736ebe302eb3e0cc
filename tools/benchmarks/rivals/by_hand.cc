// An item in each lane of the widest vectors that this machine has.
#include "by_hand.h"

namespace by_hand {

#ifdef __AVX512F__
constexpr int kLanes = 16;
#define VECTOR_LOG "_ZGVeN16v_logf"
#else
constexpr int kLanes = 8;
#define VECTOR_LOG "_ZGVdN8v_logf"
#endif

using Vector = float __attribute__((vector_size(4 * kLanes)));
Vector VectorLog(Vector x) asm(VECTOR_LOG);  // of glibc's libmvec

namespace {

struct Lanes {
  using T = Vector;
  int64_t item;
  INLINE T Get(const float* p, int64_t size, int64_t at) const {
    T v;
    FOR(l, kLanes) v[l] = p[(item + l) * size + at];
    return v;
  }
  INLINE void Put(float* p, int64_t size, int64_t at, T v) const {
    FOR(l, kLanes) p[(item + l) * size + at] = v[l];
  }
  static INLINE T Log(T v) { return VectorLog(v); }
};

template <class Model>
void RunBatch(const Arguments g) {
  const int64_t whole = g.batch / kLanes * kLanes;
  if (whole > 0) {
#pragma omp parallel for
    for (int64_t i = 0; i < whole; i += kLanes) Model::Run(Lanes{i}, g);
  }
  for (int64_t i = whole; i < g.batch; ++i) Model::Run(One{i}, g);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names of the models
extern "C" void kalman_filter(const Arguments* given) { RunBatch<KalmanModel<6, 3>>(*given); }
extern "C" void kalman_scan(const Arguments* given) { RunBatch<KalmanModel<4, 2>>(*given); }
extern "C" void gauss_newton_pose(const Arguments* given) { RunBatch<PoseModel>(*given); }
// NOLINTEND(readability-identifier-naming)

}  // namespace by_hand
