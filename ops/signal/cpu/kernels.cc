// Stockham's fast Fourier transform, with a pass for each prime factor of the length.
#include <numbers>

#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/thread_pool.h"

namespace cofactor::cpu {
namespace {

template <class T>
class FourierTransform {
 public:
  using Z = std::complex<T>;

  FourierTransform(Index n, bool inverse) : n_(n), scale_(inverse ? T{1} / n : 1), roots_(n) {
    for (Index i = 0; i < n; ++i)
      roots_[i] = Z(std::polar(1.0, (inverse ? 2 : -2) * std::numbers::pi * i / n));
    for (Index p = 2, rest = n; rest > 1; ++p) {
      for (; rest % p == 0; rest /= p) primes_.push_back(p);
    }
  }

  // Passes alternate between the result and `scratch`, and end in the result.
  void Run(const Z* source, Z* result, Z* scratch) const {
    Index done = 1;
    for (size_t left = primes_.size(); const Index p : primes_) {
      Z* const target = left-- % 2 == 1 ? result : scratch;
      Pass(source, target, done, p);
      source = target;
      done *= p;
    }
    for (Index i = 0; i < n_; ++i) result[i] = source[i] * scale_;
  }

 private:
  // Splits each of `count` transforms into p shorter ones.
  void Pass(const Z* source, Z* target, Index count, Index p) const {
    const Index length = n_ / count / p;
    for (Index k = 0; k < count; ++k) {
      for (Index q = 0; q < p; ++q) {
        for (Index i = 0; i < length; ++i) {
          target[(q * count + k) * length + i] =
              Harmonic(source + k * p * length + i, length, p, q) * roots_[q * count * i];
        }
      }
    }
  }

  // The q-th output of a transform of prime length p. Inputs j and p − j have conjugate roots.
  Z Harmonic(const Z* x, Index stride, Index p, Index q) const {
    if (p == 2) return q == 0 ? x[0] + x[stride] : x[0] - x[stride];
    Z even = x[0];
    Z odd = 0;
    for (Index j = 1; 2 * j < p; ++j) {
      const Z root = roots_[j * q % p * (n_ / p)];
      even += root.real() * (x[j * stride] + x[(p - j) * stride]);
      odd += root.imag() * (x[j * stride] - x[(p - j) * stride]);
    }
    return even + Z(-odd.imag(), odd.real());
  }

  Index n_;
  T scale_;
  std::vector<Z> roots_;
  std::vector<Index> primes_;
};

template <class T>
absl::StatusOr<Kernel> FourierKernel(const KernelRequest& request) {
  using Z = std::complex<T>;
  constexpr Index kMaxLength = 1 << 26;
  const Index n = request.inputs[0].shape.end()[-2];
  if (n > kMaxLength) return Unsupported("the length may be at most ", kMaxLength);
  const Index count = request.inputs[0].size() / (2 * n);
  const Index cycles = 100 * n;
  const int threads = ThreadsWorthUsing(request.threads, count, cycles);
  const auto run = [=, transform = FourierTransform<T>(n, request.node.Flag("inverse"))](
                       const KernelArgs& args) {
    ParallelFor(threads, count, cycles, [&](Index begin, Index end, int worker) {
      Z* const scratch = reinterpret_cast<Z*>(args.workspace) + worker * n;
      for (Index i = begin; i < end; ++i)
        transform.Run(args.in<Z>(0) + i * n, args.out<Z>(0) + i * n, scratch);
    });
    return absl::OkStatus();
  };
  return Kernel{run, threads * n * sizeof(Z)};
}

}  // namespace

void RegisterSignalKernels(Registry& registry) {
  registry.AddKernel("DFT", DeviceKind::kCpu, kFloat32, FourierKernel<float>);
  registry.AddKernel("DFT", DeviceKind::kCpu, kFloat64, FourierKernel<double>);
}

}  // namespace cofactor::cpu
