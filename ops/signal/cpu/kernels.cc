// The transforms are DUCC's, which is compiled into this file. It gets one thread, and its memory
// from the workspace.
#define DUCC0_NO_LOWLEVEL_THREADING
#include <ducc0/fft/fft1d_impl.h>

#include <ducc0/infra/threading.cc>

#include "cofactor/ops/register.h"
#include "cofactor/ops/signal/fourier.h"
#include "cofactor/runtime/cpu/thread_pool.h"

namespace cofactor::cpu {
namespace {

// Takes a signal through a plan in each lane of V, which is T or a vector. A real signal's spectrum
// is packed as r0, r1, i1, r2, i2, ... without the parts that are always 0.
template <class T, class V>
class FourierLanes {
 public:
  static constexpr int64_t kLanes = sizeof(V) / sizeof(T);  // NOLINT(bugprone-sizeof-*): V may be T

  explicit FourierLanes(const FourierProblem& p) : p_(p) {
    const bool own_vectors = kLanes == 1 && p.n > 300;
    p.kind == FourierKind::kComplex ? void(complex_.emplace(p.n, own_vectors))
                                    : void(real_.emplace(p.n, own_vectors));
  }

  size_t workspace_bytes() const {
    return AlignUp(sizeof(V) * (numbers() + (real_ ? real_->bufsize() : 2 * complex_->bufsize())));
  }

  void Run(const T* in, T* out, int64_t first, V* x) const {
    const int64_t lanes = std::min(kLanes, p_.count - first);
    const int64_t given = p_.input_length * (p_.kind == FourierKind::kFromReal ? 1 : 2);
    const int64_t wanted = p_.output_length * (p_.kind == FourierKind::kToReal ? 1 : 2);
    const auto place = [&](int64_t i, FourierKind packed) {
      return p_.kind == packed && i > 0 ? i + 1 : i;
    };
    for (int64_t i = 0; i < numbers(); ++i) {
      for (int64_t lane = 0; lane < kLanes; ++lane)
        At(x, i, lane) =
            in[(first + std::min(lane, lanes - 1)) * given + place(i, FourierKind::kToReal)];
    }
    using Z = ducc0::Cmplx<V>;
    const T scale = p_.inverse ? T{1} / p_.n : 1;
    V* const y = real_ ? real_->exec(x, x + numbers(), scale, !p_.inverse)
                       : reinterpret_cast<V*>(complex_->exec(reinterpret_cast<Z*>(x),
                                                             reinterpret_cast<Z*>(x + numbers()),
                                                             scale, !p_.inverse));
    for (int64_t lane = 0; lane < lanes; ++lane) {
      T* const own = out + (first + lane) * wanted;
      if (p_.kind == FourierKind::kFromReal) own[1] = own[wanted - 1] = 0;
      for (int64_t i = 0; i < numbers(); ++i)
        own[place(i, FourierKind::kFromReal)] = At(y, i, lane);
    }
  }

 private:
  static T& At(V* x, int64_t i, int64_t lane) { return reinterpret_cast<T*>(x)[i * kLanes + lane]; }
  int64_t numbers() const { return real_ ? p_.n : 2 * p_.n; }

  FourierProblem p_;
  std::optional<ducc0::detail_fft::pocketfft_c<T>> complex_;
  std::optional<ducc0::detail_fft::pocketfft_r<T>> real_;
};

template <class T, class V>
Kernel KernelInLanes(const FourierProblem& p, int threads) {
  constexpr int64_t kLanes = FourierLanes<T, V>::kLanes;
  const auto lanes = std::make_shared<const FourierLanes<T, V>>(p);
  const int64_t groups = (p.count + kLanes - 1) / kLanes;
  const int64_t cycles = 40 * p.n;
  const size_t bytes = lanes->workspace_bytes();
  const auto run = [=](const KernelArgs& args) {
    ParallelFor(threads, groups, cycles, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t group = begin; group < end; ++group)
        lanes->Run(args.in<T>(0), args.out<T>(0), group * kLanes,
                   reinterpret_cast<V*>(args.workspace + worker * bytes));
    });
    return absl::OkStatus();
  };
  return {run, bytes * ThreadsWorthUsing(threads, groups, cycles)};
}

// Long signals would not fit the cache side by side.
template <class T>
Kernel FourierKernel(const KernelRequest& request) {
  using V = ducc0::simd_select<T, ducc0::detail_fft::fft1d_simdlen<T>>::type;
  const FourierProblem p(request);
  return p.count > 1 && p.n <= 10'000 ? KernelInLanes<T, V>(p, request.threads)
                                      : KernelInLanes<T, T>(p, request.threads);
}

}  // namespace

void RegisterSignalKernels(Registry& registry) {
  registry.AddKernel("DFT", DeviceKind::kCpu, kFloat32, FourierKernel<float>);
  registry.AddKernel("DFT", DeviceKind::kCpu, kFloat64, FourierKernel<double>);
}

}  // namespace cofactor::cpu
