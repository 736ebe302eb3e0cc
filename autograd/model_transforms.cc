// Derivatives of a whole graph, as more inputs and outputs of it.
#include "absl/container/flat_hash_set.h"
#include "cofactor/autograd/passes.h"
#include "cofactor/ops/control/tidy.h"
#include "cofactor/ops/random/random.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

using Names = std::vector<std::string>;

absl::StatusOr<std::vector<GraphOutput>> ChosenOutputs(const Graph& graph, const Names& names) {
  std::vector<GraphOutput> chosen;
  for (const GraphOutput& output : graph.outputs) {
    if (names.empty() && output.updates.empty() && IsDifferentiable(graph[output.value].type.dtype))
      chosen.push_back(output);
  }
  for (const std::string& name : names) {
    const auto output = std::ranges::find(graph.outputs, name, &GraphOutput::name);
    if (output == graph.outputs.end()) return Invalid("the model has no output \"", name, "\"");
    chosen.push_back(*output);
  }
  if (chosen.empty()) return Invalid("the model has no floating-point output to differentiate");
  return chosen;
}

// A graph that is being extended, with the values that `wrt` and `of` name.
class Extension {
 public:
  // `remedy` says what to do if a new name is taken.
  static absl::StatusOr<Graph> Make(absl::StatusOr<Graph> graph, const Names& wrt, const Names& of,
                                    std::string remedy,
                                    absl::FunctionRef<void(Extension&)> extend) {
    COFACTOR_RETURN_IF_ERROR(graph.status());
    COFACTOR_ASSIGN_OR_RETURN(graph, WithRepeatableControlFlow(*std::move(graph)));
    Extension extension(*std::move(graph), std::move(remedy));
    COFACTOR_RETURN_IF_ERROR(extension.Choose(wrt, of));
    extend(extension);
    COFACTOR_RETURN_IF_ERROR(extension.builder_.status());
    return Rebuild(extension.builder_.graph());
  }

  // An input in the shape of `like`. Where that is not fixed by the other inputs, a Reshape keeps
  // one of the wrong size from being broadcast.
  Value InputLike(Value like, const std::string& name) {
    const TensorType type = like.info().type;
    const Value input = builder_.Input(Claim(name), type);
    return type.dims && SameDims(*type.dims, *type.dims) ? input : Reshape(input, ShapeOf(like));
  }

  void Output(const std::string& name, Value value) { builder_.Output(Claim(name), value); }

  Names x_names;
  Values xs;
  Names y_names;
  Values ys;

 private:
  Extension(Graph graph, std::string remedy)
      : builder_(std::move(graph)), remedy_(std::move(remedy)) {}

  absl::Status Choose(const Names& wrt, const Names& of) {
    const Graph& graph = builder_.graph();
    for (const GraphInput& input : graph.inputs) taken_.insert(graph[input.value].name);
    for (const GraphOutput& output : graph.outputs) taken_.insert(output.name);
    COFACTOR_ASSIGN_OR_RETURN(const std::vector<GraphOutput> chosen, ChosenOutputs(graph, of));
    for (const GraphOutput& output : chosen) {
      y_names.push_back(output.name);
      builder_.Name(ys.emplace_back(builder_[output.value]), output.name);
    }
    x_names = wrt.empty() ? DifferentiableInputs(graph) : wrt;
    if (x_names.empty())
      return Invalid("the model has no floating-point input: name a weight to differentiate by");
    for (const std::string& name : x_names) {
      COFACTOR_ASSIGN_OR_RETURN(const ValueId id, graph.Find(name));
      xs.push_back(builder_[id]);
    }
    CheckDifferentiable(builder_, {&ys, &xs});
    return builder_.status();
  }

  std::string Claim(const std::string& name) {
    if (!taken_.insert(name).second)
      builder_.Fail(Invalid("the name \"", name, "\" would be used twice: ", remedy_));
    return name;
  }

  GraphBuilder builder_;
  std::string remedy_;
  absl::flat_hash_set<std::string> taken_;
};

constexpr const char* kOtherSuffix = "choose another suffix";
constexpr const char* kFewerNames = "choose the inputs and outputs with `wrt` and `of`";

}  // namespace

Names DifferentiableInputs(const Graph& graph) {
  Names names;
  for (const GraphInput& input : graph.inputs) {
    const ValueInfo& value = graph[input.value];
    if (IsDifferentiable(value.type.dtype) && !input.default_value.defined())
      names.push_back(value.name);
  }
  return names;
}

absl::StatusOr<Graph> GradientGraph(absl::StatusOr<Graph> graph, const GradientOptions& options) {
  // A draw must have its key before a loop is run twice.
  if (graph.ok()) graph = WithRepeatableControlFlow(*std::move(graph));
  if (graph.ok()) graph = WithTidyLoops(*std::move(graph), TidyFor::kGradient);
  return Extension::Make(
      std::move(graph), options.wrt, options.of, kOtherSuffix, [&](Extension& e) {
        Values cotangents;
        for (size_t i = 0; i < e.ys.size(); ++i)
          cotangents.push_back(e.InputLike(e.ys[i], e.y_names[i] + options.suffix));
        const Values gradients = Vjp(e.ys, cotangents, e.xs);
        for (size_t i = 0; i < e.xs.size(); ++i) {
          // An input that is also an output has given its name to the cotangent.
          const bool is_output = std::ranges::count(e.y_names, e.x_names[i]) > 0;
          e.Output(e.x_names[i] + (is_output ? "_input" : "") + options.suffix, gradients[i]);
        }
      });
}

absl::StatusOr<Graph> JvpGraph(absl::StatusOr<Graph> graph, const JvpOptions& options) {
  return Extension::Make(
      std::move(graph), options.wrt, options.of, kOtherSuffix, [&](Extension& e) {
        Values given;
        for (size_t i = 0; i < e.xs.size(); ++i)
          given.push_back(e.InputLike(e.xs[i], e.x_names[i] + options.suffix));
        const Values tangents = Jvp(e.ys, e.xs, given);
        for (size_t i = 0; i < e.ys.size(); ++i) {
          const bool is_input = std::ranges::count(e.x_names, e.y_names[i]) > 0;
          e.Output(e.y_names[i] + (is_input ? "_output" : "") + options.suffix, tangents[i]);
        }
      });
}

absl::StatusOr<Graph> JacobianGraph(absl::StatusOr<Graph> graph, const JacobianOptions& options) {
  return Extension::Make(std::move(graph), options.wrt, options.of, kFewerNames, [&](Extension& e) {
    CheckItemsAreIndependent(e.ys, e.xs, options.batch_dims);
    const std::vector<Values> jacobians = Jacobians(e.ys, e.xs, options.batch_dims, options.mode);
    for (size_t i = 0; i < e.ys.size(); ++i) {
      for (size_t j = 0; j < e.xs.size(); ++j)
        e.Output(absl::StrCat("d_", e.y_names[i], "_d_", e.x_names[j]), jacobians[i][j]);
    }
  });
}

absl::StatusOr<Graph> HessianGraph(absl::StatusOr<Graph> graph, const JacobianOptions& options) {
  return Extension::Make(std::move(graph), options.wrt, options.of, kFewerNames, [&](Extension& e) {
    CheckItemsAreIndependent(e.ys, e.xs, options.batch_dims);
    Values first;
    for (const Values& of_output : Jacobians(e.ys, e.xs, options.batch_dims, options.mode))
      first.insert(first.end(), of_output.begin(), of_output.end());
    const std::vector<Values> second =
        Jacobians(first, e.xs, options.batch_dims, JacobianMode::kForward);
    const size_t count = e.xs.size();
    for (size_t i = 0; i < first.size(); ++i) {
      for (size_t j = 0; j < count; ++j) {
        e.Output(absl::StrCat("d2_", e.y_names[i / count], "_d_", e.x_names[i % count], "_d_",
                              e.x_names[j]),
                 second[i][j]);
      }
    }
  });
}

}  // namespace cofactor
