// As a guest in a process: the limits of its container, and exceptions on our threads.
#include <atomic>
#include <fstream>

#include "cofactor/runtime/cpu/process_limits.h"
#include "cofactor/runtime/cpu/thread_pool.h"
#include "support/device_test.h"

namespace cofactor::testing {
namespace {

// The limits of a file system with these files.
ContainerLimits LimitsOf(const std::map<std::string, std::string>& files) {
  const auto root = std::filesystem::path(::testing::TempDir()) / absl::StrCat("root", getpid());
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  const ContainerLimits limits = ContainerLimits::Read(root);
  std::filesystem::remove_all(root);
  return limits;
}

TEST(Container, TheTightestGroupAboveTheProcessCounts) {
  const ContainerLimits limits = LimitsOf({{"proc/self/cgroup", "0::/pod/job"},
                                           {"sys/fs/cgroup/pod/cpu.max", "250000 100000"},
                                           {"sys/fs/cgroup/pod/memory.max", "max"},
                                           {"sys/fs/cgroup/pod/job/cpu.max", "max 100000"},
                                           {"sys/fs/cgroup/pod/job/memory.max", "4096"},
                                           {"sys/fs/cgroup/other/memory.max", "1"}});
  EXPECT_EQ(limits.cpus, 3);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(Container, AGroupOfVersion1MayBeMountedAsTheTop) {
  const ContainerLimits limits =
      LimitsOf({{"proc/self/cgroup", "4:cpu,cpuacct:/docker/a\n3:memory:/docker/a"},
                {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000"},
                {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"},
                {"sys/fs/cgroup/memory/memory.limit_in_bytes", "8192"}});
  EXPECT_EQ(limits.cpus, 1);
  EXPECT_EQ(limits.memory_bytes, 8192);
}

TEST(Threads, AnExceptionReachesTheCallerAndThePoolLivesOn) {
  constexpr int64_t kCycles = 1'000'000;
  const auto throwing = [](int64_t, int64_t, int) { throw std::length_error("in a worker"); };
  EXPECT_THROW(ParallelFor(4, 100, kCycles, throwing), std::length_error);
  std::atomic<int64_t> done = 0;
  ParallelFor(4, 100, kCycles, [&](int64_t begin, int64_t end, int) { done += end - begin; });
  EXPECT_EQ(done, 100);
}

}  // namespace
}  // namespace cofactor::testing
