// A test folder has model.onnx, perhaps data.json with tolerances, and test_data_set_N folders with
// input_N.pb and output_N.pb. grad_output_N.pb is the cotangent of output N, and grad_input_N.pb
// the gradient that is then expected for input N.
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "cofactor/frontends/files.h"
#include "commands.h"

namespace cofactor::command {
namespace {

struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-7;
};

struct Tolerances {
  Tolerance outputs;
  Tolerance gradients;
};

absl::StatusOr<Tolerances> ReadTolerances(const Path& path) {
  if (!std::filesystem::exists(path)) return Tolerances();
  COFACTOR_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  try {
    const auto json = nlohmann::json::parse(text);
    const Tolerance outputs = {json.value("rtol", Tolerance().relative),
                               json.value("atol", Tolerance().absolute)};
    return Tolerances{
        outputs,
        {json.value("grad_rtol", outputs.relative), json.value("grad_atol", outputs.absolute)}};
  } catch (const nlohmann::json::exception& error) {
    return Invalid(path.string(), ": ", error.what());
  }
}

template <class... Parts>
absl::Status Mismatch(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

// As real numbers: a complex element is two of them.
absl::StatusOr<Tensor> AsDoubles(const Tensor& tensor) {
  if (!kComplexTypes.Has(tensor.dtype())) return tensor.As(kFloat64);
  Shape shape = tensor.shape();
  shape.push_back(2);
  return Tensor::Wrap(RealTypeOf(tensor.dtype()), shape, tensor.memory()).As(kFloat64);
}

absl::Status Compare(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return Mismatch("it is ", ToString(actual.type()), ", but ", ToString(expected.type()),
                    " is expected");
  }
  if (!IsDifferentiable(actual.dtype())) tolerance = {0, 0};
  // Two units in the last place, as in ONNX's own runner.
  if (actual.dtype() == kBFloat16) tolerance.relative = std::max(tolerance.relative, 0x1p-6);
  COFACTOR_ASSIGN_OR_RETURN(const Tensor got, AsDoubles(actual));
  COFACTOR_ASSIGN_OR_RETURN(const Tensor wanted, AsDoubles(expected));
  for (int64_t i = 0; i < got.size(); ++i) {
    const double x = got.values<double>()[i];
    const double y = wanted.values<double>()[i];
    const bool close = std::isfinite(y) &&
                       std::abs(x - y) <= tolerance.absolute + tolerance.relative * std::abs(y);
    if (close || x == y || (std::isnan(x) && std::isnan(y))) continue;
    return Mismatch("element ", ToString(Unravel(i, got.shape())),
                    absl::StrFormat(" is %.9g, but %.9g is expected", x, y));
  }
  return absl::OkStatus();
}

// The files <stem>_N.pb that exist, by the N-th of `names`.
absl::StatusOr<NamedTensors> LoadNumbered(const Path& folder, std::string_view stem,
                                          const std::vector<std::string>& names) {
  NamedTensors tensors;
  for (size_t i = 0; i <= names.size(); ++i) {
    const Path file = folder / absl::StrCat(stem, "_", i, ".pb");
    if (!std::filesystem::exists(file)) continue;
    if (i == names.size()) return Invalid(file.string(), " is one more than the model has");
    COFACTOR_ASSIGN_OR_RETURN(tensors[names[i]], LoadTensorProto(file));
  }
  return tensors;
}

class TestCase {
 public:
  TestCase(Graph graph, Tolerances tolerances, const SessionOptions& options)
      : graph_(std::move(graph)), tolerances_(tolerances), options_(options) {
    // Files are numbered over the inputs that have no default, and then the others.
    for (const bool optional : {false, true}) {
      for (const GraphInput& input : graph_.inputs) {
        if (input.default_value.defined() == optional)
          input_names_.push_back(graph_[input.value].name);
      }
    }
    for (const GraphOutput& output : graph_.outputs) output_names_.push_back(output.name);
  }

  // Returns whether it had gradients.
  absl::StatusOr<bool> Check(const Path& data) const {
    COFACTOR_ASSIGN_OR_RETURN(NamedTensors inputs, LoadNumbered(data, "input", input_names_));
    COFACTOR_ASSIGN_OR_RETURN(const NamedTensors outputs,
                              LoadNumbered(data, "output", output_names_));
    if (outputs.empty()) return Invalid(data.string(), " has no output_N.pb");
    COFACTOR_RETURN_IF_ERROR(RunAndCompare(graph_, inputs, outputs, "", tolerances_.outputs));

    COFACTOR_ASSIGN_OR_RETURN(const NamedTensors cotangents,
                              LoadNumbered(data, "grad_output", output_names_));
    COFACTOR_ASSIGN_OR_RETURN(const NamedTensors gradients,
                              LoadNumbered(data, "grad_input", input_names_));
    if (gradients.empty()) return false;
    if (cotangents.empty())
      return Invalid(data.string(), " has gradients, but no grad_output_N.pb");
    GradientOptions wanted{.suffix = " (gradient)"};
    for (const auto& [name, cotangent] : cotangents)
      inputs[wanted.of.emplace_back(name) + wanted.suffix] = cotangent;
    for (const auto& [name, gradient] : gradients) wanted.wrt.push_back(name);
    COFACTOR_RETURN_IF_ERROR(RunAndCompare(GradientGraph(graph_, wanted), inputs, gradients,
                                           wanted.suffix, tolerances_.gradients));
    return true;
  }

 private:
  absl::Status RunAndCompare(absl::StatusOr<Graph> graph, const NamedTensors& inputs,
                             const NamedTensors& expected, const std::string& suffix,
                             Tolerance tolerance) const {
    COFACTOR_ASSIGN_OR_RETURN(const Session session, Session::Create(std::move(graph), options_));
    COFACTOR_ASSIGN_OR_RETURN(const NamedTensors actual, session.Run(inputs));
    for (const auto& [name, tensor] : expected) {
      COFACTOR_RETURN_IF_ERROR(Annotate(Compare(actual.at(name + suffix), tensor, tolerance),
                                        absl::StrCat("\"", name, "\"", suffix)));
    }
    return absl::OkStatus();
  }

  Graph graph_;
  Tolerances tolerances_;
  const SessionOptions& options_;
  std::vector<std::string> input_names_;
  std::vector<std::string> output_names_;
};

// Returns whether it had gradients.
absl::StatusOr<bool> CheckFolder(const Path& folder, const SessionOptions& options) {
  COFACTOR_ASSIGN_OR_RETURN(Graph graph, LoadOnnx(folder / "model.onnx"));
  COFACTOR_ASSIGN_OR_RETURN(const Tolerances tolerances, ReadTolerances(folder / "data.json"));
  const TestCase test(WithoutState(std::move(graph)), tolerances, options);
  std::vector<Path> data_sets(std::filesystem::directory_iterator(folder), {});
  std::erase_if(data_sets, [](const Path& path) {
    return !path.filename().string().starts_with("test_data_set_");
  });
  if (data_sets.empty()) return Invalid("it has no test_data_set_N folder");
  std::ranges::sort(data_sets);
  bool any_gradients = false;
  for (const Path& data : data_sets) {
    COFACTOR_ASSIGN_OR_RETURN(const bool gradients, test.Check(data));
    any_gradients |= gradients;
  }
  return any_gradients;
}

}  // namespace

absl::Status Test(const Arguments& arguments) {
  COFACTOR_ASSIGN_OR_RETURN(const Device device, Device::Parse(arguments.session.device));
  COFACTOR_RETURN_IF_ERROR(ProviderFor(device).status());
  size_t failed = 0;
  absl::Status worst;
  for (const std::string& folder : arguments.folders) {
    const absl::StatusOr<bool> gradients = CheckFolder(folder, arguments.session);
    if (gradients.ok()) {
      std::cout << "PASS " << folder << (*gradients ? " (outputs and gradients)\n" : "\n");
      continue;
    }
    std::cout << "FAIL " << folder << ": " << gradients.status().message() << '\n';
    ++failed;
    if (ExitStatusOf(gradients.status()) > ExitStatusOf(worst)) worst = gradients.status();
  }
  std::cout << arguments.folders.size() - failed << " passed, " << failed << " failed\n";
  return {worst.code(), absl::StrCat(failed, " of ", arguments.folders.size(), " folders failed")};
}

}  // namespace cofactor::command
