// How much of the machine this process may use.
#pragma once

#include <cstdint>
#include <filesystem>

namespace cofactor {

// What a container allows, by the process's control groups and those above them.
struct ContainerLimits {
  // `root` stands for the root of the file system, which has proc/ and sys/fs/cgroup/.
  static ContainerLimits Read(const std::filesystem::path& root = "/");

  int64_t cpus = INT64_MAX;  // rounded up
  int64_t memory_bytes = INT64_MAX;
};

// The CPUs of the process's affinity, within the limit of its container.
int AvailableCpus();

// Those, or fewer if OMP_NUM_THREADS says so.
int DefaultThreads();

// The machine's memory, within the limit of the container.
size_t AvailableBytes();

}  // namespace cofactor
