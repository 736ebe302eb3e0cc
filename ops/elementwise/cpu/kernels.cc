#include "cofactor/ops/elementwise/cpu/activations.h"
#include "cofactor/ops/elementwise/functions.h"
#include "cofactor/ops/elementwise/kernel.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/convert.h"
#include "cofactor/runtime/cpu/strided_loop.h"

namespace cofactor::cpu {
namespace {

// Along the last dimension each input either moves by one element or stays. Bit i of kMoving says
// which for input i, so that the compiler can vectorise; kMoving < 0 leaves it to run time.
template <int kMoving, class Function, class... In, size_t... kInput>
void Map(const ElementwiseProblem& problem, int threads,
         std::index_sequence<kInput...> /*inputs*/) {
  using Out = decltype(Function::Apply(In()...));
  ParallelForEachRun(threads, problem.walk, [&](Index position, auto offsets, Index length) {
    Out* const out = static_cast<Out*>(problem.output) + position;
    const std::tuple in(static_cast<const In*>(problem.inputs[kInput]) + offsets[kInput]...);
    const std::array step = {
        (kMoving < 0 ? problem.walk.inner_stride(kInput) : Index{(kMoving >> kInput) & 1})...};
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (Index i = 0; i < length; ++i)
      out[i] = Function::Apply(std::get<kInput>(in)[i * step[kInput]]...);
  });
}

template <class T, class Function, class... In>
void MapAny(const ElementwiseProblem& problem, Stream& /*stream*/, int threads) {
  constexpr std::index_sequence_for<In...> kInputs;
  constexpr int kAllMoving = (1 << sizeof...(In)) - 1;
  if constexpr (kInexactTypes.Has(DTypeOf<T>())) {
    const Index moving = problem.walk.inner_stride(0) + 2 * problem.walk.inner_stride(1) +
                         4 * problem.walk.inner_stride(2);
    if (moving == kAllMoving) return Map<kAllMoving, Function, In...>(problem, threads, kInputs);
    if constexpr (sizeof...(In) == 2) {
      if (moving == 1) return Map<1, Function, In...>(problem, threads, kInputs);
      if (moving == 2) return Map<2, Function, In...>(problem, threads, kInputs);
    }
  }
  Map<-1, Function, In...>(problem, threads, kInputs);
}

struct FunctionTable {
  template <class T, class Function, class... In>
  void Add() {
    registry.AddKernel(Function::kName, DeviceKind::kCpu, DTypeOf<T>(),
                       ElementwiseKernel(MapAny<T, Function, In...>));
  }

  Registry& registry;
};

absl::StatusOr<Kernel> CastKernel(const KernelRequest& request) {
  const Converter convert = FindConverter(request.inputs[0].dtype, request.outputs[0].dtype);
  return ElementwiseKernel([convert](const ElementwiseProblem& problem, Stream&, int threads) {
    ParallelFor(threads, problem.walk.count, 1, [&](Index begin, Index end, int) {
      convert(problem.inputs[0], problem.output, begin, end);
    });
  })(request);
}

// The target is chosen when a run is planned.
absl::StatusOr<Kernel> ActivationKernel(const KernelRequest& request) {
  const std::vector<Activation> all = Activations();
  const auto apply = std::ranges::find(all, request.node.op->name, &Activation::op)->apply;
  return ElementwiseKernel([apply](const ElementwiseProblem& problem, Stream&, int threads) {
    ParallelFor(threads, problem.walk.count, 3, [&](Index begin, Index end, int) {
      apply(static_cast<const float*>(problem.inputs[0]) + begin,
            static_cast<float*>(problem.output) + begin, end - begin);
    });
  })(request);
}

}  // namespace

void RegisterElementwiseKernels(Registry& registry) {
  FunctionTable table{registry};
  Types<float, double, bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
        uint64_t, std::complex<float>, std::complex<double>>::ForEach([&]<class T>() {
    functions::ListFor<T>(table);
  });
  for (const Activation& activation : Activations())
    registry.AddKernel(activation.op, DeviceKind::kCpu, kFloat32, ActivationKernel);
  registry.AddKernel("Cast", DeviceKind::kCpu, kAllTypes, CastKernel);
}

}  // namespace cofactor::cpu
