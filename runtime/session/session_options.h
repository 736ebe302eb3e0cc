#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

#include "cofactor/runtime/tensor/tensor.h"

namespace cofactor {

// Receives a warning. If none is given, warnings go to standard error.
using WarningHandler = std::function<void(std::string_view)>;

void Warn(const WarningHandler& handler, std::string_view message);

// What a singular matrix does to a run, at nodes that have `check`.
enum class OnFailure {
  kError,  // the run fails, and the message names the node and the matrix
  kNan,    // the run succeeds, and that matrix's results are NaN
};

// A step of a plan: the kernel of one node, or of many that were fused.
struct StepSummary {
  std::string label;
  std::string note = {};                      // why a fused region ends, or why a node is in none
  std::vector<StepSummary> parts = {};        // the nodes or steps that it stands for
  std::function<std::string()> program = {};  // lists what it does, if it is generated
};

// How one stage of a model runs, for one set of shapes.
struct PlanSummary {
  std::string stage;  // as in `stage 2 of 3 (Loop "filter"), body, stage 1 of 1`
  std::vector<StepSummary> steps;
};

// One call of a step.
struct StepTime {
  std::string_view label;
  std::chrono::steady_clock::time_point begin;
  std::chrono::steady_clock::time_point end;
  std::span<const StepSummary> parts = {};
};

using StepHandler = std::function<void(const StepTime&)>;

struct SessionOptions {
  std::string device = "cpu";  // "cpu", "cuda" or "cuda:N"
  // At most the CPUs that the process may use. By default those, or OMP_NUM_THREADS if that is
  // less.
  int threads = 0;
  OnFailure on_failure = OnFailure::kError;
  // Warns of matrices whose reciprocal condition number is below the machine epsilon.
  bool check_condition = false;
  WarningHandler on_warning = {};
  // Runs regions of small values that share a batch as single kernels. On a GPU those are compiled
  // in the first run.
  bool fuse = true;
  // Runs one node at a time, each with memory of its own. Slow; for finding faults in a kernel.
  bool node_by_node = false;
  // Is told of each step, on the thread that called Run. A GPU is then waited for after each.
  StepHandler on_step = {};
  // Keeps the memory for intermediate values from run to run. Otherwise a run borrows it, which
  // suits a program with many sessions that it seldom runs.
  bool keep_workspace = true;
  // Is told of each plan when it is made, on the thread that called Run.
  std::function<void(const PlanSummary&)> on_plan = {};
  // Makes the random numbers repeatable, on any device and with any number of threads.
  std::optional<uint64_t> seed = {};
};

// Gives the memory for the output at a position, on the session's device.
using OutputAllocator = std::function<absl::StatusOr<Tensor>(size_t, DType, const Shape&)>;

// The state of a session around one run, in the order of Session::state_names().
struct StateChange {
  // A tensor that is defined when the run starts takes the place of the session's.
  std::vector<Tensor> before;
  std::vector<Tensor> after;
};

struct RunOptions {
  // For the outputs that are not given, if they are to be on the session's device.
  OutputAllocator allocate_output = {};
  // Gets copies of the state.
  StateChange* state = nullptr;
  // Gets the key that the run draws from, if it draws: see WithRandomKey.
  Tensor* random_key = nullptr;
  // A cudaStream_t, whose work the run follows. If the host has no part in the run and no check to
  // report, the run is queued there and may not have finished when it returns.
  std::optional<void*> stream = {};
};

}  // namespace cofactor
