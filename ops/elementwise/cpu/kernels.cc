#include "cofactor/ops/elementwise/cpu/loops.h"
#include "cofactor/ops/elementwise/functions.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/convert.h"
#include "cofactor/runtime/cpu/thread_pool.h"
#include "hwy/per_target.h"

namespace cofactor::cpu {
namespace {

template <class Function, class... In, size_t... kInput>
COFACTOR_PORTABLE void MapArrays(const void* const* inputs, void* output, Index count,
                                 std::index_sequence<kInput...> /*inputs*/) {
  // The compiler vectorises a test of bytes, but not of bools.
  const std::tuple in(static_cast<const std::conditional_t<std::is_same_v<In, bool>, uint8_t, In>*>(
      inputs[kInput])...);
  auto* const out = static_cast<decltype(Function::Apply(In()...))*>(output);
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (Index i = 0; i < count; ++i)
    out[i] = Function::Apply(static_cast<In>(std::get<kInput>(in)[i])...);
}

// Neither has fused multiply-adds, so both round alike.
template <class Function, class... In>
void MapAnywhere(const void* const* inputs, void* output, Index count) {
  MapArrays<Function, In...>(inputs, output, count, std::index_sequence_for<In...>());
}
template <class Function, class... In>
#ifdef __x86_64__
[[gnu::target("avx2")]]
#endif
void MapWithAvx2(const void* const* inputs, void* output, Index count) {
  MapArrays<Function, In...>(inputs, output, count, std::index_sequence_for<In...>());
}

// The target is chosen when a run is planned.
template <class Function, class... In>
DenseLoop LoopOfFunction() {
  return hwy::VectorBytes() >= 32 ? MapWithAvx2<Function, In...> : MapAnywhere<Function, In...>;
}

template <class Function, class... In>
absl::StatusOr<Kernel> FunctionKernel(const KernelRequest& request) {
  return BroadcastingKernel(LoopOfFunction<Function, In...>())(request);
}

struct LoopFinder {
  template <class T, class Function, class... In>
  void Add() {
    if (op == Function::kName) found = LoopOfFunction<Function, In...>();
  }

  std::string_view op;
  DenseLoop found = nullptr;
};

struct FunctionTable {
  template <class T, class Function, class... In>
  void Add() {
    registry.AddKernel(Function::kName, DeviceKind::kCpu, DTypeOf<T>(),
                       FunctionKernel<Function, In...>);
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

absl::StatusOr<Kernel> ActivationKernel(const KernelRequest& request) {
  return BroadcastingKernel(DenseLoopOf(request.node.op->name, request.inputs[0].dtype),
                            3)(request);
}

}  // namespace

DenseLoop DenseLoopOf(std::string_view op, DType dtype) {
  for (const Activation& activation : Activations()) {
    if (activation.op == op && activation.dtype == dtype) return activation.apply;
  }
  LoopFinder finder{op};
  dtype == kFloat32 ? functions::ListFor<float>(finder) : functions::ListFor<double>(finder);
  return finder.found;
}

void RegisterElementwiseKernels(Registry& registry) {
  FunctionTable table{registry};
  Types<float, double, bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
        uint64_t, std::complex<float>, std::complex<double>>::ForEach([&]<class T>() {
    functions::ListFor<T>(table);
  });
  for (const Activation& activation : Activations())
    registry.AddKernel(activation.op, DeviceKind::kCpu, activation.dtype, ActivationKernel);
  registry.AddKernel("Cast", DeviceKind::kCpu, kAllTypes, CastKernel);
}

}  // namespace cofactor::cpu
