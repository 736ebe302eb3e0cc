#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <utility>

#include "cofactor/ops/elementwise/cuda/launch.h"
#include "cofactor/ops/elementwise/functions.h"
#include "cofactor/runtime/cuda/for_each.cuh"
#include "cofactor/runtime/cuda/quick_walk.cuh"
#include "cofactor/runtime/tensor/saturating_cast.h"

namespace cofactor::cuda {
namespace {

template <class Function, class... In>
struct MapElement {
  template <size_t... kInput>
  __device__ void Apply(Index i, std::index_sequence<kInput...> /*inputs*/) const {
    const auto offsets = walk(i);
    auto result =
        Function::Apply(static_cast<const In*>(problem.inputs[kInput])[offsets[kInput]]...);
    static_cast<decltype(result)*>(problem.output)[i] = result;
  }
  __device__ void operator()(Index i) const { Apply(i, std::index_sequence_for<In...>()); }

  ElementwiseProblem problem;
  QuickWalk<3> walk = problem.walk;
};

struct LauncherTable {
  template <class T, class Function, class... In>
  void Add() {
    const auto launch = [](const ElementwiseProblem& problem, cudaStream_t stream) {
      ForEach(problem.walk.count, MapElement<Function, In...>{problem}, stream);
    };
    launchers.push_back({Function::kName, DTypeOf<T>(), launch});
  }

  std::vector<ElementwiseLauncher> launchers;
};

// One kernel for all pairs of types: its branches are uniform, and it waits for memory anyway.
struct CastElement {
  template <class To, class From>
  __device__ void Put(Index i, From x) const {
    auto* out = static_cast<To*>(output);
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                  !std::is_same_v<To, bool>) {
      out[i] = SaturatingCast<To>(x);
    } else if constexpr (std::is_arithmetic_v<To>) {
      out[i] = static_cast<To>(x);
    } else {
      out[i] = To(static_cast<float>(x));
    }
  }

  template <class R, class Wide>
  __device__ void PutComplex(Index i, Wide re, Wide im) const {
    static_cast<scalar::Complex<R>*>(output)[i] = {static_cast<R>(re), static_cast<R>(im)};
  }

  template <class R>
  __device__ void Store(Index i, scalar::Complex<R> z) const {
    Store<R>(i, z.re, z.im);
  }

  template <scalar::Scalar Wide>
  __device__ void Store(Index i, Wide x, Wide imaginary = 0) const {
    switch (to) {
      case kComplex64: return PutComplex<float>(i, x, imaginary);
      case kComplex128: return PutComplex<double>(i, x, imaginary);
      case kFloat32: return Put<float>(i, x);
      case kFloat64: return Put<double>(i, x);
      case kFloat16: return Put<__half>(i, x);
      case kBFloat16: return Put<__nv_bfloat16>(i, x);
      case kBool: return Put<bool>(i, x != 0 || imaginary != 0);
      case kInt8: return Put<int8_t>(i, x);
      case kInt16: return Put<int16_t>(i, x);
      case kInt32: return Put<int32_t>(i, x);
      case kInt64: return Put<int64_t>(i, x);
      case kUint8: return Put<uint8_t>(i, x);
      case kUint16: return Put<uint16_t>(i, x);
      case kUint32: return Put<uint32_t>(i, x);
      default: return Put<uint64_t>(i, x);
    }
  }

  template <class From>
  __device__ From Get(Index i) const {
    return static_cast<const From*>(input)[i];
  }

  __device__ void operator()(Index i) const {
    switch (from) {
      case kComplex64: return Store(i, Get<scalar::Complex<float>>(i));
      case kComplex128: return Store(i, Get<scalar::Complex<double>>(i));
      case kFloat32: return Store<float>(i, Get<float>(i));
      case kFloat64: return Store<double>(i, Get<double>(i));
      case kFloat16: return Store<float>(i, Get<__half>(i));
      case kBFloat16: return Store<float>(i, Get<__nv_bfloat16>(i));
      case kInt8: return Store<int64_t>(i, Get<int8_t>(i));
      case kInt16: return Store<int64_t>(i, Get<int16_t>(i));
      case kInt32: return Store<int64_t>(i, Get<int32_t>(i));
      case kInt64: return Store<int64_t>(i, Get<int64_t>(i));
      case kUint16: return Store<int64_t>(i, Get<uint16_t>(i));
      case kUint32: return Store<int64_t>(i, Get<uint32_t>(i));
      case kUint64: return Store<uint64_t>(i, Get<uint64_t>(i));
      default: return Store<int64_t>(i, Get<uint8_t>(i));
    }
  }

  const void* input;
  void* output;
  DType from;
  DType to;
};

}  // namespace

std::vector<ElementwiseLauncher> ElementwiseLaunchers() {
  LauncherTable table;
  Types<float, double, bool, int32_t, int64_t, std::complex<float>, std::complex<double>>::ForEach(
      [&]<class T>() { functions::ListFor<T>(table); });
  return table.launchers;
}

void LaunchCast(const ElementwiseProblem& problem, DType from, DType to, cudaStream_t stream) {
  ForEach(problem.walk.count, CastElement{problem.inputs[0], problem.output, from, to}, stream);
}

}  // namespace cofactor::cuda
