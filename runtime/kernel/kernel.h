// Kernels. A factory is called when a run is planned: it sees the shapes, makes every choice and
// states its workspace. The kernel that it returns is called on each run and only computes.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cofactor/runtime/graph/graph.h"
#include "cofactor/runtime/kernel/failure.h"
#include "cofactor/runtime/kernel/provider.h"

namespace cofactor {

struct TensorSpec {
  // False for an optional input that is left out, or an optional output that nobody reads.
  bool present() const { return dtype != kNoType; }
  int64_t size() const { return Product(shape); }
  size_t bytes() const { return size() * SizeOf(dtype); }

  DType dtype = kNoType;
  Shape shape;
  Tensor constant = {};  // defined for constants, and so for all by-value inputs
};

struct KernelRequest {
  // The elements of a by-value integer input; none if it is left out.
  Shape ints(size_t input) const {
    const Tensor& values = inputs[input].constant;
    if (values.dtype() == kInt32)
      return {values.values<int32_t>().begin(), values.values<int32_t>().end()};
    return {values.values<int64_t>().begin(), values.values<int64_t>().end()};
  }

  const Node& node;
  std::vector<TensorSpec> inputs;  // at least as many as the operator declares
  std::vector<TensorSpec> outputs;
  Provider& provider;
  int threads;
};

// Memory on the kernel's device, but for `host_workspace`.
struct KernelArgs {
  template <class T>
  const T* in(size_t i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <class T>
  T* out(size_t i) const {
    return static_cast<T*>(outputs[i]);
  }

  void* const* inputs;
  void* const* outputs;
  std::byte* workspace;
  std::byte* host_workspace;
  Stream& stream;
  FailureSink failures;  // usable if the kernel has `explain`
};

struct Kernel {
  // May be called from several threads at once. Not called if there are outputs and all are empty,
  // unless the node has `check`. On a GPU, what it queues may be replayed in place of a later call,
  // unless it waits for its stream.
  std::function<absl::Status(const KernelArgs&)> run;
  size_t workspace_bytes = 0;
  size_t host_workspace_bytes = 0;
  // Whether the first output may share memory with an input of its type and shape.
  bool in_place = false;
  // Turns what was reported to `failures` into an error, less the name of the node.
  std::function<absl::Status(const FailureRecord&)> explain = {};
  // Whether that error is a warning, which lets the run succeed.
  bool only_warns = false;
  // False if it reports nothing, unless it is stopped, and always comes to an end. Then a run need
  // not be waited for.
  bool checks = true;
};

using KernelFactory = std::function<absl::StatusOr<Kernel>(const KernelRequest&)>;

}  // namespace cofactor
