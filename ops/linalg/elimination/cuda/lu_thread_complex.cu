// Apart from the real types, so that they compile in parallel.
#include "cofactor/ops/linalg/elimination/cuda/lu_thread.cuh"

template void cofactor::cuda::LaunchThreadLu<std::complex<float>>(const LuProblem&, cudaStream_t);
template void cofactor::cuda::LaunchThreadLu<std::complex<double>>(const LuProblem&, cudaStream_t);
