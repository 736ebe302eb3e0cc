#include "profile.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "cofactor/frontends/files.h"

namespace cofactor::command {

namespace {

void ListNodes(std::span<const StepSummary> parts, std::vector<std::string>& nodes) {
  for (const StepSummary& part : parts) {
    if (part.parts.empty()) nodes.push_back(part.label);
    ListNodes(part.parts, nodes);
  }
}

}  // namespace

absl::Status Profile::Measure(const Graph& graph, SessionOptions options,
                              std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  using Clock = std::chrono::steady_clock;
  using Microseconds = std::chrono::duration<double, std::micro>;
  Clock::time_point origin;
  const auto event = [&](const StepTime& step) {
    return Event{std::string(step.label), Microseconds(step.begin - origin).count(),
                 Microseconds(step.end - step.begin).count()};
  };
  options.on_step = [&](const StepTime& step) {
    steps_.push_back(event(step));
    if (const auto [entry, is_new] = nodes_.try_emplace(steps_.back().label); is_new)
      ListNodes(step.parts, entry->second);
  };
  COFACTOR_ASSIGN_OR_RETURN(const Session session, Session::Create(graph, options));
  COFACTOR_RETURN_IF_ERROR(session.Run(inputs, outputs));  // makes the plans
  steps_.clear();
  origin = Clock::now();
  for (int run = 0; run < kRuns; ++run) {
    const Clock::time_point begin = Clock::now();
    COFACTOR_RETURN_IF_ERROR(session.Run(inputs, outputs));
    runs_.push_back(event({"run", begin, Clock::now()}));
  }
  return absl::OkStatus();
}

std::string Profile::Table() const {
  struct Total {
    double us = 0;
    int calls = 0;
  };
  std::map<std::string_view, Total> by_label;
  double all_us = 0;
  for (const Event& step : steps_) {
    by_label[step.label].us += step.duration_us;
    ++by_label[step.label].calls;
    all_us += step.duration_us;
  }
  std::vector<std::pair<std::string_view, Total>> lines(by_label.begin(), by_label.end());
  std::ranges::sort(lines, std::greater(), [](const auto& line) { return line.second.us; });
  std::string table = "        ms   share  calls  step\n";
  for (const auto& [label, total] : lines) {
    absl::StrAppendFormat(&table, "%10.4f  %5.1f%%  %5d  %s\n", total.us / kRuns / 1000,
                          100 * total.us / all_us, total.calls / kRuns, label);
    for (const std::string& node : nodes_.find(label)->second)
      absl::StrAppend(&table, std::string(29, ' '), node, "\n");
  }
  return table;
}

absl::Status Profile::SaveTrace(const std::string& path) const {
  nlohmann::json events;
  for (const std::vector<Event>* kind : {&runs_, &steps_}) {
    for (const Event& event : *kind) {
      events.push_back({{"name", event.label},
                        {"ph", "X"},
                        {"ts", event.begin_us},
                        {"dur", event.duration_us},
                        {"pid", 1},
                        {"tid", 1}});
      if (const auto nodes = nodes_.find(event.label);
          nodes != nodes_.end() && !nodes->second.empty())
        events.back()["args"]["nodes"] = nodes->second;
    }
  }
  const std::string text = nlohmann::json{{"traceEvents", events}}.dump(
      -1, ' ', false, nlohmann::json::error_handler_t::replace);
  return ReplaceAtomically(path, [&](const Path& draft) { return WriteFile(draft, {text}); });
}

}  // namespace cofactor::command
