#include "cofactor/runtime/cpu/process_limits.h"

#include <sched.h>
#include <unistd.h>

#include <fstream>

#include "absl/strings/str_split.h"

namespace cofactor {
namespace {

using std::filesystem::path;

// Both versions of control groups. No limit is "max" or -1, and the numbers then stay below 1.
void TightenBy(const path& group, ContainerLimits& limits) {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  if (quota > 0 && period > 0) limits.cpus = std::min(limits.cpus, (quota - 1) / period + 1);
  int64_t bytes = 0;
  std::ifstream(group / "memory.max") >> bytes;
  std::ifstream(group / "memory.limit_in_bytes") >> bytes;
  if (bytes > 0) limits.memory_bytes = std::min(limits.memory_bytes, bytes);
}

const ContainerLimits& OwnLimits() {
  static const ContainerLimits limits = ContainerLimits::Read();
  return limits;
}

}  // namespace

// A line is "number:controllers:group", with no controllers in version 2. A container may have its
// own group mounted as the top one, so the walk starts there.
ContainerLimits ContainerLimits::Read(const path& root) {
  ContainerLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    path group = root / "sys/fs/cgroup" / fields[1];
    TightenBy(group, limits);
    for (const path& part : path(fields[2]).relative_path()) TightenBy(group /= part, limits);
  }
  return limits;
}

int AvailableCpus() {
  cpu_set_t allowed;
  const int count = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  return static_cast<int>(std::min<int64_t>(count, OwnLimits().cpus));
}

// The variable is a list, whose first number is for the outermost level.
int DefaultThreads() {
  const char* const variable = std::getenv("OMP_NUM_THREADS");
  const int64_t wanted = variable != nullptr ? std::strtol(variable, nullptr, 10) : 0;
  return static_cast<int>(std::min<int64_t>(wanted > 0 ? wanted : INT32_MAX, AvailableCpus()));
}

size_t AvailableBytes() {
  return std::min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), OwnLimits().memory_bytes);
}

}  // namespace cofactor
