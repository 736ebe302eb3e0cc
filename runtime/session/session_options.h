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

// One call of the kernel of a node or a fused region.
struct StepTime {
  std::string_view label;
  std::chrono::steady_clock::time_point begin;
  std::chrono::steady_clock::time_point end;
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
};

}  // namespace cofactor
