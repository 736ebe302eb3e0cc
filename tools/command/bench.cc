#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "commands.h"
#include "profile.h"
#include "tensors.h"

namespace cofactor::command {
namespace {

constexpr double kWarmUpMs = 100;
constexpr double kMeasuredMs = 500;
constexpr size_t kMinRuns = 5;

absl::StatusOr<double> TimeOneRun(const Session& session, std::span<const Tensor> inputs,
                                  std::span<Tensor> outputs) {
  const auto start = std::chrono::steady_clock::now();
  COFACTOR_RETURN_IF_ERROR(session.Run(inputs, outputs));
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

// The times of at least `min_runs` runs that take at least `total_ms` together, sorted.
absl::StatusOr<std::vector<double>> TimeRuns(const Session& session, std::span<const Tensor> inputs,
                                             std::span<Tensor> outputs, size_t min_runs,
                                             double total_ms) {
  std::vector<double> times;
  double spent = 0;
  while (times.size() < min_runs || spent < total_ms) {
    COFACTOR_ASSIGN_OR_RETURN(times.emplace_back(), TimeOneRun(session, inputs, outputs));
    spent += times.back();
  }
  std::ranges::sort(times);
  return times;
}

}  // namespace

absl::Status Bench(const Arguments& arguments) {
  // Each warning is given once, not once for each run.
  SessionOptions options = arguments.session;
  bool first_run = true;
  options.on_warning = [&](std::string_view message) {
    if (first_run) Warn({}, message);
  };
  const absl::StatusOr<Graph> model = LoadOnnx(arguments.model);
  COFACTOR_ASSIGN_OR_RETURN(const Session session, Session::Create(model, options));
  const Graph& graph = session.graph();
  COFACTOR_RETURN_IF_ERROR(CheckOutputPath(graph, arguments.output));
  COFACTOR_ASSIGN_OR_RETURN(NamedTensors named, ReadInputs(graph, arguments.inputs));
  COFACTOR_RETURN_IF_ERROR(InventInputs(graph, arguments.dims, 1, named));
  for (auto& [name, tensor] : named) {
    COFACTOR_ASSIGN_OR_RETURN(tensor, tensor.To(session.device()));
  }
  COFACTOR_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, session.Arrange(named));

  // The first run makes the plan and the outputs, which the others reuse.
  std::vector<Tensor> outputs(graph.outputs.size());
  COFACTOR_ASSIGN_OR_RETURN(const double first_run_ms, TimeOneRun(session, inputs, outputs));
  first_run = false;
  COFACTOR_RETURN_IF_ERROR(TimeRuns(session, inputs, outputs, 1, kWarmUpMs).status());
  COFACTOR_ASSIGN_OR_RETURN(const std::vector<double> times,
                            TimeRuns(session, inputs, outputs, kMinRuns, kMeasuredMs));
  const double median_ms = times[times.size() / 2];
  const double p99_ms = times[times.size() * 99 / 100];
  if (!arguments.output.empty())
    COFACTOR_RETURN_IF_ERROR(SaveOutputs(graph, outputs, arguments.output));

  Profile profile;
  if (!arguments.profile.empty()) {
    COFACTOR_RETURN_IF_ERROR(profile.Measure(*model, options, inputs, outputs));
    COFACTOR_RETURN_IF_ERROR(profile.SaveTrace(arguments.profile));
  }

  if (arguments.json) {
    std::cout << nlohmann::ordered_json{{"median_ms", median_ms},
                                        {"min_ms", times.front()},
                                        {"p99_ms", p99_ms},
                                        {"max_ms", times.back()},
                                        {"runs", times.size()},
                                        {"first_run_ms", first_run_ms},
                                        {"peak_bytes", session.peak_bytes()}}
              << '\n';
  } else {
    std::cout << absl::StreamFormat(
        "median     %.4g ms\nmin        %.4g ms\n99th pct   %.4g ms\nmax        %.4g ms\n"
        "runs       %d\nfirst run  %.4g ms\npeak       %d bytes\n",
        median_ms, times.front(), p99_ms, times.back(), times.size(), first_run_ms,
        session.peak_bytes());
    if (!arguments.profile.empty()) std::cout << '\n' << profile.Table();
  }
  return absl::OkStatus();
}

}  // namespace cofactor::command
