// Where the time of a run goes.
#pragma once

#include "cofactor/cofactor.h"

namespace cofactor::command {

class Profile {
 public:
  // In a session of its own, since timing the steps slows a run.
  absl::Status Measure(const Graph& graph, SessionOptions options, std::span<const Tensor> inputs,
                       std::span<Tensor> outputs);

  // A line for each node or region, the slowest first. A fused step is followed by its nodes.
  std::string Table() const;
  // In the Trace Event Format.
  absl::Status SaveTrace(const std::string& path) const;

 private:
  static constexpr int kRuns = 5;

  struct Event {
    std::string label;
    double begin_us;
    double duration_us;
  };

  std::vector<Event> runs_;
  std::vector<Event> steps_;
  std::map<std::string, std::vector<std::string>, std::less<>> nodes_;  // of each fused step
};

}  // namespace cofactor::command
