#pragma once

#include <memory>
#include <span>

#include "cofactor/runtime/graph/graph.h"
#include "cofactor/runtime/session/session_options.h"

namespace cofactor {

// A graph that is ready to run on one device. Every method is thread-safe, and copies of a Session
// share its plans and memory. The first run with new shapes makes a plan; later ones reuse it.
//
// Inputs may be on any device, and are never written. Outputs that a run allocates are on the
// session's device if any input is, and otherwise on the CPU. A run returns when they are complete,
// unless it is given a stream.
//
// If the graph has state, the session carries it from run to run, and it is no input or output.
// Such runs take turns, and one that fails leaves the state as it was.
class Session {
 public:
  static absl::StatusOr<Session> Create(absl::StatusOr<Graph> graph,
                                        const SessionOptions& options = {});

  absl::StatusOr<NamedTensors> Run(const NamedTensors& inputs) const;

  // The same by position in graph(). An input that has a default may be undefined. An output that
  // is undefined is allocated; the others are written in place, and may share memory with an input.
  // After an error their elements are unspecified.
  absl::Status Run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                   const RunOptions& options = {}) const;

  // Named inputs in the order of graph(), with those that are left out undefined.
  absl::StatusOr<std::vector<Tensor>> Arrange(const NamedTensors& inputs) const;

  // The state is read and set by the names of its inputs, as copies.
  std::vector<std::string> state_names() const;
  absl::StatusOr<Tensor> State(std::string_view name) const;
  absl::Status SetState(std::string_view name, const Tensor& value) const;
  // Restores the defaults.
  void ResetState() const;

  // Whether the graph has random operators.
  bool draws() const;
  // The runs that have drawn so far. With a seed, that count decides what the next one draws.
  uint64_t random_counter() const;
  void set_random_counter(uint64_t runs) const;

  // The graph as it runs, simplified. Inputs and outputs are those of the original, less the state.
  const Graph& graph() const;
  Device device() const;
  // The most memory that a run has needed on the device: inputs, outputs, weights and the arena.
  size_t peak_bytes() const;

 private:
  class Impl;
  explicit Session(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<Impl> impl_;
};

}  // namespace cofactor
