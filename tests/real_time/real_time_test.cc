// After a first run, a run by position on one thread makes no allocation and no system call.
// Waiting for a lock would be a system call too. This is a program of its own, since it replaces
// malloc.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "cofactor/c_api.h"
#include "support/random_graph.h"
#include "support/rule_cases.h"
#include "support/unfused.h"

namespace {
int allocations = 0;
}  // namespace

// NOLINTBEGIN: with glibc, these see every allocation of the process
extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void* malloc(size_t n) noexcept { return ++allocations, __libc_malloc(n); }
void* calloc(size_t n, size_t m) noexcept { return ++allocations, __libc_calloc(n, m); }
void* realloc(void* p, size_t n) noexcept { return ++allocations, __libc_realloc(p, n); }
void* aligned_alloc(size_t a, size_t n) noexcept { return ++allocations, __libc_memalign(a, n); }
int posix_memalign(void** p, size_t a, size_t n) noexcept {
  return (*p = aligned_alloc(a, n)) ? 0 : ENOMEM;
}
}
// NOLINTEND

namespace cofactor::testing {
namespace {

constexpr std::string_view kClean = "0 allocations";

// Runs both in a child process, which any system call in `work` kills.
std::string Watch(absl::FunctionRef<bool()> first, absl::FunctionRef<bool()> work) {
  constexpr int kFailed = 255;
  const pid_t child = fork();
  if (child == 0) {
    sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    const sock_fprog filter = {std::size(rules), rules};
    if (!first() || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
      _exit(kFailed);
    allocations = 0;
    _exit(work() ? std::min(allocations, kFailed - 1) : kFailed);
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (!WIFEXITED(status)) return WTERMSIG(status) == SIGSYS ? "a system call" : "a crash";
  return WEXITSTATUS(status) == kFailed ? "a failure"
                                        : absl::StrCat(WEXITSTATUS(status), " allocations");
}

// The first run has the inputs `first`, and the three that are watched have `later`.
std::string WatchRuns(const absl::StatusOr<Graph>& graph, const Tensors& first,
                      const Tensors& later) {
  Tensors outputs = Must(RunInOrder(Must(Session::Create(graph)), first));
  const Session session = Must(Session::Create(graph, {.threads = 1}));
  const auto run = [&](int /*turn*/) { return session.Run(later, outputs).ok(); };
  return Watch([&] { return session.Run(first, outputs).ok(); },
               [&] { return std::ranges::all_of(std::array{1, 2, 3}, run); });
}

std::string WatchRuns(const GraphFunction& function, const Tensors& inputs) {
  return WatchRuns(GraphOf(function, inputs), inputs, inputs);
}

TEST(RealTime, TheWatchSeesBoth) {
  const auto nothing = [] { return true; };
  EXPECT_EQ(Watch(nothing, [] { return std::vector<int>(9).size() == 9; }), "1 allocations");
  EXPECT_EQ(Watch(nothing, [] { return getppid() > 0; }), "a system call");
}

TEST(RealTime, EachOperator) {
  std::vector<RuleCase> cases = RuleCases();
  std::ranges::copy(DiscreteCases(), std::back_inserter(cases));
  for (const RuleCase& one : cases) {
    if (one.op == "Loop" && !GenerateC(one.Build(false)).ok()) continue;  // data decide its sizes
    Tensors inputs;
    std::ranges::copy(one.Inputs() | std::views::values, std::back_inserter(inputs));
    EXPECT_EQ(WatchRuns(one.function, inputs), kClean) << one.op;
  }
}

TEST(RealTime, RandomProgramsAndTheirGradients) {
  Random random(5);
  for (int seed = 0; seed < 24; ++seed) {
    const auto [program, inputs] = RandomProgram(seed, random);
    EXPECT_EQ(WatchRuns(WithGradient(program), inputs), kClean) << "seed " << seed;
  }
}

TEST(RealTime, LargeMatricesAndBatches) {
  Random random(5);
  const auto graph = [](const Values& x) {
    const Value a = MatMul(x[0], MatrixTranspose(x[0])) + EyeLike(x[0]);
    const Value spectrum =
        Apply("DFT", {Unsqueeze(Reshape(Slice(a, 0, 0, 1), Shape{-1}), {1})}, {{"onesided", 1}});
    return Values{Solve(a, Softmax(x[0])), Inverse(a), Cholesky(a), Qr(a).q,
                  Eigh(a).vectors,         Svd(a).u,   spectrum};
  };
  for (const auto& [count, n] : {std::pair(1, 15), {1, 90}, {3000, 12}})
    EXPECT_EQ(WatchRuns(graph, {RandomBatch(count, n, kFloat64, random)}), kClean)
        << count << " of order " << n;
}

// At order 3 these are inside a kernel, and at 60 the host runs them.
TEST(RealTime, BranchesAndIterationsThatTheFirstRunDidNotTake) {
  Random random(5);
  const auto graph = [](const Values& x) {
    return For(x[1], {x[0]}, [&](Value i, const Values& c) {
      return If(
          Less(i, 2), [&] { return Values{Tanh(MatMul(c[0], x[0]))}; },
          [&] { return Values{Solve(MatMul(c[0], MatrixTranspose(c[0])) + EyeLike(c[0]), x[0])}; });
    });
  };
  for (const int n : {3, 60}) {
    for (const double count : {0, 1}) {
      const Tensors first = {RandomBatch(1, n, kFloat64, random), Make({}, {count}, kInt64)};
      EXPECT_EQ(WatchRuns(GraphOf(graph, first), first, {first[0], Make({}, {9}, kInt64)}), kClean)
          << n;
    }
  }
}

absl::StatusOr<Graph> NoisyAverage(int inputs) {
  GraphBuilder builder;
  Value sum = RandomNormal(builder.Vector({3}), kFloat64);
  for (int i = 0; i < inputs; ++i) sum = sum + builder.Input(absl::StrCat("x", i), kFloat64, {3});
  const Value average = builder.Input("average", {kFloat64, Dims{3}}, Make({3}, {0, 0, 0}));
  builder.Output("y", average + sum);
  builder.Output("next", 0.9 * average + 0.1 * sum, "average");
  return builder.Build();
}

TEST(RealTime, StateRandomNumbersManyInputsAndAnOutputInPlace) {
  const Session session = Must(Session::Create(NoisyAverage(20), {.threads = 1}));
  const Tensors inputs(20, Make({3}, {1, 2, 3}));
  Tensors outputs = {inputs[0]};
  const auto run = [&] { return session.Run(inputs, outputs).ok(); };
  EXPECT_EQ(Watch(run, [&] { return run() && run() && (session.ResetState(), run()) && run(); }),
            kClean);
}

TEST(RealTime, ThroughTheCInterface) {
  const std::string bytes = Must(SerializeOnnx(NoisyAverage(1)));
  cofactor_model* model = nullptr;
  cofactor_session* session = nullptr;
  const cofactor_session_options options = {.threads = 1};
  ASSERT_EQ(cofactor_model_parse(bytes.data(), bytes.size(), &model), nullptr);
  ASSERT_EQ(cofactor_session_create(model, &options, &session), nullptr);
  std::array<double, 3> numbers = {1, 2, 3};
  const int64_t size = 3;
  const cofactor_tensor x = {numbers.data(), COFACTOR_FLOAT64, 1, &size};
  const auto run = [&] { return cofactor_session_run(session, &x, 1, &x, 1, nullptr) == nullptr; };
  EXPECT_EQ(Watch(run, [&] { return run() && run(); }), kClean);
  cofactor_session_free(session);
  cofactor_model_free(model);
}

}  // namespace
}  // namespace cofactor::testing
