// A plan is a graph made ready for one set of input shapes: kernels chosen, memory laid out. It
// never changes, so any number of threads can run it, each with an Executor of its own.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "cofactor/runtime/kernel/fused_graph.h"
#include "cofactor/runtime/mutex.h"

namespace cofactor {

struct Location {
  enum class Space { kNowhere, kInput, kOutput, kConstant, kArena };

  Space space = Space::kNowhere;
  size_t index = 0;  // of the input, output or constant; in the arena, an offset
};

struct Step {
  std::string label;  // Node::Describe()
  Kernel kernel;
  std::vector<Location> operands;  // the inputs, then the outputs
  size_t num_inputs = 0;
  size_t workspace_offset = 0;
};

// Shapes are short, so a loop is quicker than the call of memcmp that their == is.
inline bool Describes(const TensorSpec& spec, const Tensor& tensor) {
  return spec.dtype == tensor.dtype() &&
         std::ranges::equal(spec.shape, tensor.shape(),
                            [](int64_t a, int64_t b) { return a == b; });
}

struct Plan {
  // Whether this is the plan for these inputs. By-value ones must be on the CPU.
  bool Fits(std::span<const Tensor> tensors) const;

  std::vector<TensorSpec> inputs;  // with a `constant` if the plan holds for that value only
  std::vector<TensorSpec> outputs;
  std::vector<size_t> bytes;      // of the inputs, then the outputs
  std::vector<Tensor> constants;  // on the device
  std::vector<Step> steps;
  std::vector<StepSummary> summaries;  // for each step, until they have been reported
  uintptr_t serial = 0;                // which no other plan of the process has
  bool with_fusion = false;
  // If not empty, why the host has to run a loop or a branch. There are then no steps.
  std::string obstacle;
  size_t max_operands = 0;  // of a step
  size_t arena_bytes = 0;
  size_t host_workspace_bytes = 0;
  size_t total_bytes = 0;  // inputs, outputs, constants and the arena
};

// Lets the plans of a session share one copy of each weight on the device. Thread-safe.
class DeviceConstants {
 public:
  absl::StatusOr<Tensor> Get(const Tensor& host, Device device);

 private:
  Mutex mutex_;
  absl::flat_hash_map<std::pair<const void*, size_t>, std::weak_ptr<void>> copies_;
  size_t purge_at_ = 0;
};

// Makes the steps and the arena of a simplified graph whose shapes are all known.
absl::StatusOr<Plan> LayOut(const FusedGraph& fused, Provider& provider, int threads,
                            DeviceConstants& constants);

// `by_value` marks the inputs whose elements decide shapes.
absl::StatusOr<Plan> MakePlan(const Graph& graph, std::span<const Tensor> inputs,
                              const std::vector<bool>& by_value, Provider& provider,
                              const SessionOptions& options, bool with_fusion,
                              DeviceConstants& constants);

}  // namespace cofactor
