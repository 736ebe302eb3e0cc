#include <unistd.h>

#include <chrono>
#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cofactor/frontends/files.h"
#include "commands.h"
#include "tensors.h"

namespace cofactor::command {
namespace {

// One line on standard error if that is a terminal, which is erased at the end.
class ProgressBar {
 public:
  explicit ProgressBar(int64_t total) : total_(total) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (on_terminal_) std::cerr << kEraseLine;
  }

  void Show(int64_t steps, double loss) {
    constexpr int kWidth = 30;
    const auto now = std::chrono::steady_clock::now();
    if (!on_terminal_ || (now < next_ && steps < total_)) return;
    next_ = now + std::chrono::milliseconds(100);
    const std::string done(kWidth * steps / total_, '#');
    std::cerr << absl::StrFormat("%s[%-*s] %d/%d  loss %.6g", kEraseLine, kWidth, done, steps,
                                 total_, loss);
  }

 private:
  static constexpr std::string_view kEraseLine = "\r\x1b[K";

  int64_t total_;
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  std::chrono::steady_clock::time_point next_;
};

// Before the training, whose result would be lost.
absl::Status CheckDestination(const Path& path) {
  const Path folder = std::filesystem::absolute(path).parent_path();
  if (HasExtension(path, ".onnxtxt"))
    return Invalid("cannot write ", path.string(), ": models are written in binary, as .onnx");
  if (std::filesystem::is_directory(path))
    return Invalid("cannot write ", path.string(), ": it is a folder");
  if (access(folder.c_str(), W_OK) != 0)
    return Invalid("cannot write ", path.string(), ": its folder is missing or read-only");
  return absl::OkStatus();
}

absl::StatusOr<FitResult> FitWithProgress(const Graph& graph, const NamedTensors& inputs,
                                          FitOptions options) {
  ProgressBar bar(options.steps);
  options.on_step = [&](int64_t steps, double loss) { bar.Show(steps, loss); };
  return Fit(graph, inputs, options);
}

}  // namespace

absl::Status Train(const Arguments& arguments) {
  COFACTOR_RETURN_IF_ERROR(CheckDestination(arguments.output));
  COFACTOR_ASSIGN_OR_RETURN(const Graph graph, LoadOnnx(arguments.model));
  COFACTOR_ASSIGN_OR_RETURN(const NamedTensors inputs, ReadInputs(graph, arguments.inputs));
  FitOptions options = arguments.fit;
  options.session = arguments.session;
  options.wrt = arguments.gradient.wrt;
  if (options.wrt.empty()) {
    COFACTOR_ASSIGN_OR_RETURN(options.wrt, TrainableWeights(arguments.model));
  }
  if (options.wrt.empty())
    return Invalid("the model has no floating-point weights: name an input to train with --wrt");
  COFACTOR_ASSIGN_OR_RETURN(const FitResult result, FitWithProgress(graph, inputs, options));
  COFACTOR_RETURN_IF_ERROR(SaveWithWeights(arguments.model, result.weights, arguments.output));
  std::cout << absl::StrFormat("trained: %s\nsteps: %d\ninitial loss: %.9g\nfinal loss: %.9g\n",
                               absl::StrJoin(options.wrt, ", "), result.steps, result.initial_loss,
                               result.loss);
  return absl::OkStatus();
}

}  // namespace cofactor::command
