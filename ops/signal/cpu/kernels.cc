// The transforms are DUCC's, which is compiled into this file, on our threads.
#define DUCC0_CUSTOM_LOWLEVEL_THREADING
#include <ducc0/fft/fftnd_impl.h>

#include <ducc0/infra/mav.cc>
#include <ducc0/infra/threading.cc>

#include "absl/base/no_destructor.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/signal/fourier.h"
#include "cofactor/runtime/cpu/thread_pool.h"

namespace cofactor::cpu {
namespace {

using DuccPool = ducc0::detail_threading::thread_pool;

// DUCC is told how many threads to use, and hands over a share of the work for each.
class OurThreads final : public DuccPool {
 public:
  size_t nthreads() const override { return 0; }
  size_t adjust_nthreads(size_t wanted) const override { return wanted; }
  void submit(std::function<void()> work) override { work(); }

  void parallel_for(size_t shares, std::function<void(size_t)> work) override {
    ParallelFor(static_cast<int>(shares), shares, INT32_MAX, [&](int64_t begin, int64_t end, int) {
      for (int64_t share = begin; share < end; ++share) work(share);
    });
  }
};

template <class T>
absl::StatusOr<Kernel> FourierKernel(const KernelRequest& request) {
  using Z = std::complex<T>;
  return Kernel{[p = FourierProblem(request), threads = request.threads](const KernelArgs& args) {
    const auto in = [&]<class U>(U) {
      return ducc0::cfmav<U>(args.in<U>(0), {size_t(p.count), size_t(p.input_length)});
    };
    const auto out = [&]<class U>(U) {
      return ducc0::vfmav<U>(args.out<U>(0), {size_t(p.count), size_t(p.output_length)});
    };
    const T scale = p.inverse ? T{1} / p.n : 1;
    switch (p.kind) {
      case FourierKind::kFromReal: ducc0::r2c(in(T()), out(Z()), 1, true, scale, threads); break;
      case FourierKind::kToReal: ducc0::c2r(in(Z()), out(T()), 1, false, scale, threads); break;
      default: ducc0::c2c(in(Z()), out(Z()), {1}, !p.inverse, scale, threads);
    }
    return absl::OkStatus();
  }};
}

}  // namespace

void RegisterSignalKernels(Registry& registry) {
  registry.AddKernel("DFT", DeviceKind::kCpu, kFloat32, FourierKernel<float>);
  registry.AddKernel("DFT", DeviceKind::kCpu, kFloat64, FourierKernel<double>);
}

}  // namespace cofactor::cpu

namespace ducc0::detail_threading {

thread_pool* get_active_pool() {
  static absl::NoDestructor<cofactor::cpu::OurThreads> pool;
  return pool.get();
}

thread_pool* set_active_pool(thread_pool* /*new_pool*/) { return get_active_pool(); }

}  // namespace ducc0::detail_threading
