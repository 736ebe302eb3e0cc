// Times one step of the filter, with the contenders taking turns. It is run by latency.py, in a
// folder that has by_hand.onnx, jacfwd.onnx and generated.so, which is their C and CasADi's.
#include <dlfcn.h>

#include <iostream>
#include <list>
#include <random>

#include "absl/strings/str_format.h"
#include "cofactor/cofactor.h"

void EigenStep(double* x, double* covariance, const double* imu, const double* gps);

namespace {
size_t allocations = 0;
}  // namespace

// These count every allocation of the process, with glibc.
// NOLINTBEGIN
extern "C" {
void* __libc_malloc(size_t);
void* __libc_memalign(size_t, size_t);
void* malloc(size_t bytes) noexcept { return ++allocations, __libc_malloc(bytes); }
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return ++allocations, __libc_memalign(alignment, bytes);
}
}
// NOLINTEND

namespace {

using cofactor::Tensor;

struct State {
  std::array<double, 16> x{0, 0, 0, 0, 0, 0, 1};
  std::array<double, 225> covariance{};
};

struct Contender {
  std::string name;
  const Contender* same_as = nullptr;  // the rival with the same Jacobians
  std::function<void()> step = {};
  State state = {};
  std::vector<double> microseconds = {};
  size_t allocations = 0;
};

std::array<double, 6> imu;
std::array<double, 3> gps;

absl::StatusOr<void*> FindGenerated(const std::string& name) {
  void* const library = dlopen("./generated.so", RTLD_NOW);
  void* const function = library != nullptr ? dlsym(library, name.c_str()) : nullptr;
  if (function == nullptr) return absl::NotFoundError(name + " cannot be loaded from generated.so");
  return function;
}

absl::Status UseOurC(Contender& c, const std::string& name) {
  using Function =
      int (*)(const double*, const double*, const double*, const double*, double*, double*, void*);
  COFACTOR_ASSIGN_OR_RETURN(void* const function, FindGenerated(name));
  COFACTOR_ASSIGN_OR_RETURN(void* const bytes, FindGenerated(name + "_workspace_bytes"));
  c.step = [&s = c.state, function,
            workspace =
                std::vector<double>(reinterpret_cast<size_t (*)()>(bytes)() / 8)]() mutable {
    if (reinterpret_cast<Function>(function)(s.x.data(), s.covariance.data(), imu.data(),
                                             gps.data(), s.x.data(), s.covariance.data(),
                                             workspace.data()) != 0)
      s.x[0] = NAN;
  };
  return absl::OkStatus();
}

absl::Status UseCasadi(Contender& c) {
  using Function = int (*)(const double**, double**, int64_t*, double*, int);
  COFACTOR_ASSIGN_OR_RETURN(void* const found, FindGenerated("casadi_step"));
  c.step = [&s = c.state, next = State(), function = reinterpret_cast<Function>(found)]() mutable {
    const double* arguments[] = {s.x.data(), s.covariance.data(), imu.data(), gps.data()};
    double* results[] = {next.x.data(), next.covariance.data()};
    function(arguments, results, nullptr, nullptr, 0);
    s = next;
  };
  return absl::OkStatus();
}

absl::Status UseCofactor(Contender& c, const char* path) {
  COFACTOR_ASSIGN_OR_RETURN(const auto session,
                            cofactor::Session::Create(cofactor::LoadOnnx(path), {.threads = 1}));
  const std::vector inputs = {Tensor::Wrap(c.state.x.data(), {16}),
                              Tensor::Wrap(c.state.covariance.data(), {15, 15}),
                              Tensor::Wrap(imu.data(), {6}), Tensor::Wrap(gps.data(), {3})};
  c.step = [=, outputs = std::vector{inputs[0], inputs[1]}]() mutable {
    if (!session.Run(inputs, outputs).ok()) outputs[0].values<double>()[0] = NAN;
  };
  return absl::OkStatus();
}

void TimeSteps(Contender& c, int round) {
  using Clock = std::chrono::steady_clock;
  std::mt19937 random(round);
  std::normal_distribution<double> noise;
  for (int k = 0; k < 100; ++k) {
    for (double& value : imu) value = 0.01 * noise(random);
    for (double& value : gps) value = 0.5 * noise(random);
    imu[2] += 9.81;
    const size_t before = allocations;
    const auto start = Clock::now();
    c.step();
    const std::chrono::duration<double, std::micro> time = Clock::now() - start;
    c.allocations = allocations - before;
    c.microseconds.push_back(time.count());
  }
}

absl::Status Race() {
  std::list<Contender> all;
  Contender& eigen = all.emplace_back("Eigen, Jacobians by hand");
  eigen.step = [&s = eigen.state] {
    EigenStep(s.x.data(), s.covariance.data(), imu.data(), gps.data());
  };
  Contender& casadi = all.emplace_back("CasADi");
  COFACTOR_RETURN_IF_ERROR(UseCasadi(casadi));
  COFACTOR_RETURN_IF_ERROR(
      UseCofactor(all.emplace_back("Cofactor, Jacobians by hand", &eigen), "by_hand.onnx"));
  COFACTOR_RETURN_IF_ERROR(
      UseCofactor(all.emplace_back("Cofactor, jacfwd", &casadi), "jacfwd.onnx"));
  COFACTOR_RETURN_IF_ERROR(
      UseOurC(all.emplace_back("Cofactor's C, Jacobians by hand", &eigen), "by_hand"));
  COFACTOR_RETURN_IF_ERROR(UseOurC(all.emplace_back("Cofactor's C, jacfwd", &casadi), "jacfwd"));
  for (Contender& c : all) {
    for (size_t i = 0; i < 15; ++i) c.state.covariance[16 * i] = 0.1;
  }
  for (int round = 0; round < 400; ++round) {
    for (Contender& c : all) TimeSteps(c, round);
  }
  std::cout << "| one step | median, µs | 99th percentile | allocations |\n|---|---|---|---|\n";
  const auto is_near = [](double a, double b) { return std::abs(a - b) < 1e-6; };
  for (Contender& c : all) {
    if (c.same_as != nullptr && !std::ranges::equal(c.state.x, c.same_as->state.x, is_near))
      return absl::InternalError(c.name + " ends in another state than " + c.same_as->name);
    std::ranges::sort(c.microseconds);
    const size_t hundredth = c.microseconds.size() / 100;
    std::cout << absl::StreamFormat("| %s | %.2f | %.2f | %d |\n", c.name,
                                    c.microseconds[50 * hundredth], c.microseconds[99 * hundredth],
                                    c.allocations);
  }
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Race();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
