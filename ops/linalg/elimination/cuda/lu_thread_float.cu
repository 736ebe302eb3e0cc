// One type in each file, so that they compile in parallel.
#include "cofactor/ops/linalg/elimination/cuda/lu_thread.cuh"

template void cofactor::cuda::LaunchThreadLu<float>(const LuProblem&, cudaStream_t);
