// The `cofactor` command: its flags and its exit status.
#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.h"
#include "time_limit.h"

namespace cofactor::command {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    app_.set_version_flag("--version", COFACTOR_VERSION);
    app_.failure_message([](const CLI::App*, const CLI::Error& error) {
      return absl::StrCat("cofactor: ", error.what(), " (see --help)\n");
    });

    CLI::App* run = AddWithModel("run", "Run a model, and print or write its outputs", Run);
    AddInputs(run);
    AddOutput(run);
    AddSessionFlags(run);

    AddTransforms();

    CLI::App* gradcheck = AddWithModel(
        "gradcheck", "Compare both modes of differentiation with finite differences", Gradcheck);
    AddInputs(gradcheck);
    AddDims(gradcheck);
    AddWrt(gradcheck);
    gradcheck->add_option("--order", args_.order, "2 also checks second derivatives")
        ->check(CLI::Range(1, 2));
    AddSessionFlags(gradcheck);

    CLI::App* test =
        Add("test", "Run ONNX backend-test folders, with gradients if they have them", Test);
    test->add_option("DIR", args_.folders, "A folder with model.onnx and test_data_set_N")
        ->required();
    AddSessionFlags(test);

    CLI::App* bench =
        AddWithModel("bench", "Time whole runs, with inputs and outputs on the device", Bench);
    AddInputs(bench);
    AddDims(bench);
    AddOutput(bench);
    bench->add_flag("--json", args_.json, "Print one JSON object");
    bench->add_option("--profile", args_.profile,
                      "Also time each node or fused region, and write a trace to this JSON file");
    AddSessionFlags(bench);

    CLI::App* inspect =
        AddWithModel("inspect", "Show inputs, outputs, operators and placement", Inspect);
    CLI::Option* const dot = inspect->add_flag("--dot", args_.dot, "Print the graph for Graphviz");
    CLI::Option* const plan = inspect
                                  ->add_flag("--plan{steps}", args_.plan,
                                             "Print the stages, the fused regions and why each "
                                             "ends; --plan=ir adds their programs")
                                  ->check(CLI::IsMember({"steps", "ir"}))
                                  ->excludes(dot);
    AddInputs(inspect)->needs(plan);
    AddDims(inspect)->needs(plan);
    AddSessionFlags(inspect);

    AddLeastSquares();
    AddFit();
    AddCompile();
    AddWithModel("for-onnxruntime", "Write a model for ONNX Runtime with Cofactor's library",
                 WriteForOnnxRuntime)
        ->add_option("-o,--output", args_.output, "The .onnx file to write")
        ->required();
  }

  int Main(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    args_.session.on_failure = on_failure_ == "nan" ? OnFailure::kNan : OnFailure::kError;
    absl::Status status = RunChosen();
    if (!std::cout.flush()) status.Update(absl::InternalError("cannot write to standard output"));
    if (!status.ok()) std::cerr << "cofactor: " << status.message() << '\n';
    return ExitStatusOf(status);
  }

 private:
  using Action = absl::Status (*)(const Arguments&);

  absl::Status RunChosen() const {
    std::optional<TimeLimit> limit;
    if (timeout_) limit.emplace(std::chrono::duration<double>(*timeout_));
    return chosen_(args_);
  }

  CLI::App* Add(const char* name, const char* description, Action action) {
    CLI::App* command = app_.add_subcommand(name, description);
    AddLimits(command->callback([this, action] { chosen_ = action; }));
    return command;
  }

  CLI::App* AddWithModel(const char* name, const char* description, Action action) {
    CLI::App* command = Add(name, description, action);
    command->add_option("MODEL", args_.model, "A .onnx file, or ONNX's text syntax as .onnxtxt")
        ->required();
    return command;
  }

  CLI::App* AddTransform(const char* name, const char* description, Action action) {
    CLI::App* command = AddWithModel(name, description, action);
    command->add_option("-o,--output", args_.output, "The .onnx file to write")->required();
    command->add_flag("--strict", args_.strict,
                      "Write only standard ONNX and com.microsoft::Inverse");
    return command;
  }

  CLI::App* AddDerivative(const char* name, const char* description, Action action) {
    CLI::App* command = AddTransform(name, description, action);
    AddWrt(command);
    AddList(command, "--of", args_.gradient.of,
            "An output to differentiate (all floating-point ones)");
    return command;
  }

  void AddTransforms() {
    AddDerivative("grad", "Write a model that also computes gradients", WriteGradient)
        ->add_option("--suffix", args_.gradient.suffix, "Names the new inputs and outputs (_grad)");
    AddDerivative("jvp", "Write a model that also computes tangents, by forward mode", WriteJvp)
        ->add_option("--suffix", args_.tangent_suffix,
                     "Names the new inputs and outputs (_tangent)");
    const std::map<std::string, JacobianMode> modes = {{"auto", JacobianMode::kAuto},
                                                       {"forward", JacobianMode::kForward},
                                                       {"reverse", JacobianMode::kReverse}};
    const auto choose = [=, this](const std::string& name) { args_.mode = modes.at(name); };
    CLI::App* jacobian =
        AddDerivative("jacobian", "Write a model that also computes Jacobians", WriteJacobian);
    jacobian
        ->add_option_function<std::string>("--mode", choose, "The mode with fewer passes (auto)")
        ->check(CLI::IsMember(modes));
    CLI::App* hessian =
        AddDerivative("hessian", "Write a model that also computes Hessians", WriteHessian);
    for (CLI::App* command : {jacobian, hessian})
      command->add_option("--batch-dims", args_.batch_dims,
                          "How many first axes are independent items (0)");

    CLI::App* vmap = AddTransform("vmap", "Write a model that takes a batch of items", WriteVmap);
    AddList(vmap, "--shared", args_.vmap.shared, "An input that all items share");
    vmap->add_option("--axis-name", args_.vmap.axis_name, "Names the size of the new axis (batch)");
  }

  void AddLeastSquares() {
    CLI::App* command =
        AddTransform("least-squares", "Write a model that minimises the squares of residuals",
                     WriteLeastSquares);
    LeastSquaresOptions& options = args_.least_squares;
    AddList(command, "--wrt", options.wrt,
            "An input or weight to solve for (all floating-point inputs)");
    AddList(command, "--of", options.of, "An output with residuals (all floating-point ones)");
    command->add_option("--max-iterations", options.max_iterations,
                        "At most this many steps (100)");
    command->add_option("--loss", options.loss,
                        "linear, soft_l1, huber, cauchy or arctan (linear)");
    command->add_option("--f-scale", options.f_scale, "The residual at which outliers begin (1)");
    for (const auto& [flag, bounds] :
         {std::pair{"--lower", &options.lower}, {"--upper", &options.upper}})
      command->add_option(flag, *bounds, "One bound, or one for each unknown number, as in 0,-inf")
          ->delimiter(',')
          ->allow_extra_args(false);
    command->add_option("--ftol", options.ftol, "Stop at this relative change of the cost (0)");
    command->add_option("--xtol", options.xtol, "Stop at this relative length of a step (0)");
    command->add_option("--gtol", options.gtol, "Stop at this size of the gradient (0)");
    AddList(command, "--plus", args_.plus, "NAME=MODEL moves an unknown on a manifold by a step");
  }

  void AddFit() {
    CLI::App* fit = AddWithModel("fit", "Train a model's weights to minimise an output", Train);
    fit->add_option("--loss", args_.fit.loss, "The output whose sum is minimised")->required();
    AddInputs(fit);
    fit->add_option("-o,--output", args_.output, "The .onnx file to write")->required();
    AddList(fit, "--wrt", args_.gradient.wrt,
            "A weight or input to train (all floating-point weights)");
    const std::map<std::string, Optimizer> optimizers = {
        {"adam", Optimizer::kAdam}, {"sgd", Optimizer::kSgd}, {"lbfgs", Optimizer::kLbfgs}};
    const auto choose = [=, this](const std::string& name) {
      args_.fit.optimizer = optimizers.at(name);
    };
    fit->add_option_function<std::string>("--optimizer", choose, "The method (adam)")
        ->check(CLI::IsMember(optimizers));
    fit->add_option("--steps", args_.fit.steps, "At most this many (1000)");
    fit->add_option("--lr", args_.fit.learning_rate, "The learning rate (0.01; 1 for lbfgs)");
    fit->add_option("--momentum", args_.fit.momentum, "For sgd (0)");
    AddSessionFlags(fit);
  }

  void AddCompile() {
    CLI::App* compile =
        AddWithModel("compile", "Write a model as C99, with no heap and no library", Compile);
    compile->add_option("-o,--output", args_.output, "The .c file to write; its .h goes beside it")
        ->required();
    compile->add_option("--name", args_.name, "Of the function (the stem of the file)");
    AddInputs(compile)->description("NAME=VALUE or NAME=FILE makes an input a constant");
    AddDims(compile)->description("NAME=SIZE sizes a dimension of the inputs");
    AddOnFailure(compile);
    compile->add_flag_callback(
        "--no-fusion", [this] { args_.session.fuse = false; },
        "Write each node as loops, which is smaller and slower");
  }

  void AddOnFailure(CLI::App* command) {
    command->add_option("--on-failure", on_failure_, "What a singular matrix gives (error)")
        ->check(CLI::IsMember({"error", "nan"}));
  }

  // One value each time that the flag is given. Bound to a vector, CLI11 would split "[1,2]".
  static CLI::Option* AddList(CLI::App* command, const char* flag, std::vector<std::string>& values,
                              const char* description) {
    const auto append = [&values](const std::string& value) { values.push_back(value); };
    return command->add_option_function<std::string>(flag, append, description)->trigger_on_parse();
  }

  CLI::Option* AddInputs(CLI::App* command) {
    return AddList(command, "-i,--input", args_.inputs,
                   "NAME=FILE.npy, NAME=FILE.pb, NAME=[[1,4],[2,3]] or FILE.npz");
  }

  CLI::Option* AddDims(CLI::App* command) {
    return AddList(command, "--dim", args_.dims,
                   "NAME=SIZE sizes a dimension of the inputs that are invented");
  }

  void AddWrt(CLI::App* command) {
    AddList(command, "--wrt", args_.gradient.wrt,
            "An input or weight to differentiate by (all floating-point inputs)");
  }

  void AddOutput(CLI::App* command) {
    command->add_option("-o,--output", args_.output,
                        "FILE.npz, FILE.npy for one output, or a folder for output_N.pb");
  }

  void AddSessionFlags(CLI::App* command) {
    command->add_option("--device", args_.session.device, "cpu, cuda or cuda:N (cpu)");
    command
        ->add_option("--threads", args_.session.threads,
                     "At most this many (the CPUs that the process may use, or OMP_NUM_THREADS)")
        ->check(CLI::Range(1, 1 << 16).description(""));
    AddOnFailure(command);
    command->add_flag("--check-condition", args_.session.check_condition,
                      "Warn of matrices that are singular to working precision");
    command->add_option("--seed", args_.session.seed, "Makes random numbers repeatable")
        ->check(CLI::NonNegativeNumber.description(""));
    command->add_flag_callback(
        "--no-fusion", [this] { args_.session.fuse = false; },
        "Run each node by itself, and compile nothing for a GPU");
  }

  void AddLimits(CLI::App* command) {
    command->add_option("--timeout", timeout_, "Fail if the work takes longer than this")
        ->option_text("SECONDS")
        ->check(CLI::Range(1e-9, 1e9));
    command
        ->add_option_function<int64_t>("--memory-limit", SetMemoryLimit,
                                       "For tensors on each device, as in 512MiB (what it has)")
        ->option_text("BYTES")
        ->transform(CLI::AsSizeValue(true))
        ->check(CLI::Range(int64_t{1}, INT64_MAX));
  }

  CLI::App app_{"Runs and differentiates ONNX graphs with linear algebra in them.", "cofactor"};
  Arguments args_;
  std::string on_failure_;
  std::optional<double> timeout_;
  Action chosen_ = nullptr;
};

}  // namespace
}  // namespace cofactor::command

int main(int argc, char** argv) {
  try {
    return cofactor::command::CommandLine().Main(argc, argv);
  } catch (const std::bad_alloc&) {
    std::cerr << "cofactor: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "cofactor: " << error.what() << '\n';
  }
  return 1;
}
