// An item in each thread.
#include "by_hand.h"

namespace by_hand {
namespace {

constexpr int kThreads = 64;

template <class Model>
__global__ void RunItem(Arguments g) {
  const int64_t item = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (item < g.batch) Model::Run(One{item}, g);
}

template <class Model>
void RunBatch(const Arguments& g) {
  RunItem<Model><<<(g.batch + kThreads - 1) / kThreads, kThreads>>>(g);
  cudaDeviceSynchronize();
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names of the models
extern "C" void kalman_filter(const Arguments* given) { RunBatch<KalmanModel<6, 3>>(*given); }
extern "C" void kalman_scan(const Arguments* given) { RunBatch<KalmanModel<4, 2>>(*given); }
extern "C" void gauss_newton_pose(const Arguments* given) { RunBatch<PoseModel>(*given); }
// NOLINTEND(readability-identifier-naming)

}  // namespace by_hand
