#include "cofactor/autograd/gradient_check.h"

#include <cfloat>
#include <cmath>
#include <numeric>
#include <random>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cofactor/autograd/finite_differences.h"
#include "cofactor/autograd/gradient.h"
#include "cofactor/autograd/ties.h"
#include "cofactor/ops/random/random.h"
#include "cofactor/runtime/graph/op_def.h"
#include "cofactor/runtime/graph/registry.h"
#include "cofactor/runtime/graph/rewrite.h"
#include "cofactor/runtime/session/input_check.h"
#include "cofactor/runtime/session/random_keys.h"
#include "cofactor/runtime/session/session.h"

namespace cofactor {
namespace {

// A graph in float64 and complex128, the point at which it is checked, and the inputs that are
// varied there.
struct Subject {
  Graph graph;
  NamedTensors inputs;
  std::vector<std::string> wrt;
};

DType WideType(DType dtype) {
  if (kComplexTypes.Has(dtype)) return kComplex128;
  return kFloatTypes.Has(dtype) ? kFloat64 : dtype;
}

absl::StatusOr<Tensor> Widened(const Tensor& tensor) { return tensor.As(WideType(tensor.dtype())); }

// The real numbers in a widened tensor; a complex element is two of them.
std::span<double> RealsOf(const Tensor& tensor) {
  return {static_cast<double*>(tensor.data()), tensor.bytes() / sizeof(double)};
}

std::string PositionOfReal(int64_t i, const Tensor& tensor) {
  if (tensor.dtype() == kFloat64) return ToString(Unravel(i, tensor.shape()));
  return ToString(Unravel(i / 2, tensor.shape())) + (i % 2 == 0 ? ".real" : ".imag");
}

absl::StatusOr<Graph> WidenTypes(Graph graph) {
  for (ValueInfo& value : graph.values) {
    value.type.dtype = WideType(value.type.dtype);
    if (!value.constant.defined()) continue;
    COFACTOR_ASSIGN_OR_RETURN(value.constant, Widened(value.constant));
  }
  for (Node& node : graph.nodes) {
    // With these the gradient is not the derivative.
    node.attributes.erase("symmetric_grad");
    if (node.op->name == "StopGradient" || node.op->name == "CustomGradient") {
      node.op = Registry::Default().FindOp("Identity");
      node.inputs.resize(1);
    }
    if (node.op->name == "Cast") node.attributes["to"] = graph[node.outputs[0]].type.dtype;
    if (node.op->name == "Draw") node.attributes["dtype"] = kFloat64;
  }
  return Rebuild(graph);
}

// Weights that are to be varied become inputs, and inputs without a shape take that of their data.
absl::StatusOr<Subject> Widen(Graph graph, NamedTensors inputs, std::vector<std::string> wrt) {
  if (wrt.empty()) wrt = DifferentiableInputs(graph);
  for (const auto& [name, tensor] : inputs)
    COFACTOR_RETURN_IF_ERROR(graph.FindInput(name).status());
  for (const std::string& name : wrt) {
    COFACTOR_ASSIGN_OR_RETURN(const ValueId id, graph.Find(name));
    if (graph[id].producer >= 0) return Invalid("\"", name, "\" is neither an input nor a weight");
    if (graph[id].constant.defined())
      graph.inputs.push_back({id, std::exchange(graph.values[id].constant, {})});
  }
  std::vector<Tensor> given;
  given.reserve(graph.inputs.size());
  for (GraphInput& input : graph.inputs) {
    given.push_back(
        inputs.try_emplace(graph[input.value].name, std::exchange(input.default_value, {}))
            .first->second);
  }
  COFACTOR_RETURN_IF_ERROR(CheckInputs(graph, given));
  for (const GraphInput& input : graph.inputs) {
    ValueInfo& value = graph.values[input.value];
    COFACTOR_ASSIGN_OR_RETURN(inputs[value.name], Widened(inputs[value.name]));
    value.type.dims = value.type.dims.value_or(ToDims(inputs[value.name].shape()));
  }
  COFACTOR_ASSIGN_OR_RETURN(Graph wide, TransformWithSubgraphs(std::move(graph), WidenTypes));
  // Every run must draw the same numbers.
  COFACTOR_ASSIGN_OR_RETURN(wide, WithRandomKey(std::move(wide)));
  if (wide.inputs.size() > given.size()) {
    const std::array words = RandomKeys(0).Next();
    COFACTOR_ASSIGN_OR_RETURN(inputs[std::string(kRandomKeyInput)],
                              Tensor::FromValues({2, 2}, std::vector(words.begin(), words.end())));
  }
  return Subject{std::move(wide), std::move(inputs), std::move(wrt)};
}

double RootMeanSquare(std::span<const double> values) {
  double norm = 0;
  for (const double value : values) norm = std::isfinite(value) ? std::hypot(norm, value) : norm;
  return norm > 0 ? norm / std::sqrt(values.size()) : 0;
}

// Compares the gradient of Σ outputs·cotangents with differences of that sum.
class Checker {
 public:
  Checker(const GradientCheckOptions& options, GradientReport& report)
      : options_(options), report_(report), random_(options.seed) {}

  absl::Status Check(Subject subject) {
    for (int order = 1; order <= options_.order && report_.passed(); ++order) {
      COFACTOR_ASSIGN_OR_RETURN(subject, CheckOneOrder(subject, order));
    }
    return absl::OkStatus();
  }

 private:
  // A step may land on a singular matrix; the point itself may not be one.
  SessionOptions Lenient() const {
    SessionOptions lenient = options_.session;
    lenient.on_failure = OnFailure::kNan;
    lenient.check_condition = false;
    return lenient;
  }

  absl::StatusOr<Tensor> RandomLike(const Tensor& like) {
    COFACTOR_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(like.dtype(), like.shape()));
    for (double& element : RealsOf(tensor))
      element = std::uniform_real_distribution(0.5, 1.5)(random_) * (random_() % 2 == 0 ? 1 : -1);
    return tensor;
  }

  // Returns the gradient itself, as the subject of the next order.
  absl::StatusOr<Subject> CheckOneOrder(const Subject& subject, int order) {
    const std::string suffix = order == 1 ? "'" : absl::StrCat("'", order);
    Subject next{{}, subject.inputs, subject.wrt};
    COFACTOR_ASSIGN_OR_RETURN(next.graph,
                              GradientGraph(subject.graph, {.wrt = subject.wrt, .suffix = suffix}));
    const SessionOptions lenient = Lenient();
    COFACTOR_ASSIGN_OR_RETURN(const Session forward, Session::Create(subject.graph, lenient));
    COFACTOR_ASSIGN_OR_RETURN(const Session backward,
                              Session::Create(next.graph, order == 1 ? options_.session : lenient));
    COFACTOR_ASSIGN_OR_RETURN(const NamedTensors outputs, forward.Run(subject.inputs));
    NamedTensors cotangents;
    for (const auto& [name, output] : outputs) {
      if (!IsDifferentiable(output.dtype())) continue;
      COFACTOR_ASSIGN_OR_RETURN(cotangents[name], RandomLike(output));
      next.inputs[name + suffix] = cotangents[name];
      next.wrt.push_back(name + suffix);
    }
    COFACTOR_ASSIGN_OR_RETURN(const NamedTensors gradients, backward.Run(next.inputs));
    for (const auto& [name, weights] : cotangents) {
      if (std::ranges::all_of(RealsOf(outputs.at(name)), [](double y) { return std::isfinite(y); }))
        continue;
      return absl::FailedPreconditionError(
          absl::StrCat("\"", name, "\" is not finite at these inputs, so it has no differences"));
    }
    for (const std::string& name : subject.wrt) {
      COFACTOR_RETURN_IF_ERROR(CheckValue({forward, cotangents, subject.inputs, name},
                                          RealsOf(gradients.at(name + suffix)), order));
    }
    COFACTOR_RETURN_IF_ERROR(CheckTangents(subject, cotangents, gradients, suffix, order));
    next.graph.outputs.erase(next.graph.outputs.begin(),
                             next.graph.outputs.begin() + std::ssize(subject.graph.outputs));
    return next;
  }

  // Forward mode along a random direction must give what the gradient, which is checked by now,
  // does.
  absl::Status CheckTangents(const Subject& subject, const NamedTensors& cotangents,
                             const NamedTensors& gradients, const std::string& suffix, int order) {
    const JvpOptions options{.wrt = subject.wrt, .suffix = "~"};
    COFACTOR_ASSIGN_OR_RETURN(const Session forward,
                              Session::Create(JvpGraph(subject.graph, options), Lenient()));
    NamedTensors inputs = subject.inputs;
    Dot expected;
    for (const std::string& name : subject.wrt) {
      COFACTOR_ASSIGN_OR_RETURN(inputs[name + options.suffix], RandomLike(subject.inputs.at(name)));
      expected.Add(inputs[name + options.suffix], gradients.at(name + suffix));
    }
    COFACTOR_ASSIGN_OR_RETURN(const NamedTensors tangents, forward.Run(inputs));
    Dot found;
    for (const auto& [name, weights] : cotangents)
      found.Add(weights, tangents.at(name + options.suffix));
    if (report_.passed()) {
      Record({order, absl::StrJoin(subject.wrt, "\", \""), " in forward mode", found.sum,
              expected.sum},
             {expected.sum}, found.magnitude + expected.magnitude);
    }
    return absl::OkStatus();
  }

  struct Dot {
    void Add(const Tensor& a, const Tensor& b) {
      for (size_t i = 0; const double x : RealsOf(a)) {
        const double term = x * RealsOf(b)[i++];
        sum += term;
        magnitude += std::abs(term);
      }
    }

    double sum = 0;
    double magnitude = 0;
  };

  // The weighted sum as a function of one input.
  struct Loss {
    absl::StatusOr<Sample> At(const Tensor& moved) const {
      NamedTensors point = inputs;
      point[name] = moved;
      COFACTOR_ASSIGN_OR_RETURN(const NamedTensors outputs, session.Run(point));
      long double sum = 0;
      double magnitude = 0;
      for (const auto& [output, weights] : cotangents) {
        const std::span<const double> y = RealsOf(outputs.at(output));
        if (y.size() != RealsOf(weights).size()) return Sample{NAN, 0};
        for (size_t i = 0; i < y.size(); ++i) {
          sum += static_cast<long double>(y[i]) * RealsOf(weights)[i];
          magnitude += std::abs(y[i]);
        }
      }
      return Sample{static_cast<double>(sum), DBL_EPSILON * magnitude};
    }

    const Session& session;
    const NamedTensors& cotangents;
    const NamedTensors& inputs;
    const std::string& name;
  };

  absl::Status CheckValue(const Loss& loss, std::span<const double> gradient, int order) {
    const Tensor& point = loss.inputs.at(loss.name);
    const std::span<const double> x = RealsOf(point);
    const double typical = RootMeanSquare(x) > 0 ? RootMeanSquare(x) : 1;
    COFACTOR_ASSIGN_OR_RETURN(const Tensor moved, point.Clone());
    const auto compare = [&](std::string where, double analytic, double scale,
                             auto move_by) -> absl::Status {
      const auto along = [&](double step) {
        move_by(step);
        auto sample = loss.At(moved);
        move_by(0);
        return sample;
      };
      COFACTOR_ASSIGN_OR_RETURN(const Slope slope, Differentiate(along, scale));
      Record({order, loss.name, std::move(where), analytic, slope.value}, slope,
             RootMeanSquare(gradient));
      return absl::OkStatus();
    };

    const bool all = std::ssize(x) <= options_.max_elements;
    for (int64_t n = 0; n < std::min<int64_t>(std::ssize(x), options_.max_elements); ++n) {
      const int64_t i = all ? n : static_cast<int64_t>(random_() % x.size());
      COFACTOR_RETURN_IF_ERROR(compare(PositionOfReal(i, point), gradient[i],
                                       std::max(std::abs(x[i]), typical),
                                       [&](double step) { RealsOf(moved)[i] = x[i] + step; }));
    }
    if (all) return absl::OkStatus();
    COFACTOR_ASSIGN_OR_RETURN(const Tensor direction, RandomLike(point));
    const std::span<const double> v = RealsOf(direction);
    return compare(" along a random direction",
                   std::inner_product(v.begin(), v.end(), gradient.begin(), 0.0), typical,
                   [&](double step) {
                     for (size_t i = 0; i < x.size(); ++i) RealsOf(moved)[i] = x[i] + step * v[i];
                   });
  }

  // `typical` is the size of the gradient's elements, beside which a tiny one is mere rounding.
  void Record(GradientComparison comparison, const Slope& slope, double typical) {
    const double difference = std::abs(comparison.analytic - slope.value);
    const double allowed =
        options_.tolerance * std::max(std::abs(slope.value), 0.01 * typical) + 64 * slope.noise;
    comparison.excess = difference == 0 ? 0 : difference / (allowed + 4 * slope.uncertainty);
    if (std::isnan(comparison.excess)) comparison.excess = INFINITY;
    if (comparison.excess <= 1 && difference > allowed) ++report_.inconclusive;
    if (report_.compared++ == 0 || comparison.excess > report_.worst.excess)
      report_.worst = std::move(comparison);
  }

  const GradientCheckOptions& options_;
  GradientReport& report_;
  std::mt19937_64 random_;
};

// Checks each node by itself, with the values that it meets in the whole graph.
absl::Status FindFaultyNode(const Subject& subject, GradientReport& whole,
                            const GradientCheckOptions& options) {
  const Graph& graph = subject.graph;
  const auto as_output = [](ValueId id) { return GraphOutput{absl::StrCat("#", id), id}; };
  Graph exposed = graph;
  exposed.outputs.clear();
  for (ValueId id = 0; id < std::ssize(graph.values); ++id)
    exposed.outputs.push_back(as_output(id));
  COFACTOR_ASSIGN_OR_RETURN(const Session session,
                            Session::Create(exposed, {.on_failure = OnFailure::kNan}));
  COFACTOR_ASSIGN_OR_RETURN(const NamedTensors values, session.Run(subject.inputs));

  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    std::vector<GraphOutput> outputs;
    std::ranges::transform(graph.nodes[n].outputs, std::back_inserter(outputs), as_output);
    std::vector<Tensor> results;
    std::ranges::transform(outputs, std::back_inserter(results),
                           [&](const GraphOutput& output) { return values.at(output.name); });
    whole.faulty_node = graph.nodes[n].Describe();
    // Vectors jump at a tie, so differences would tell nothing.
    whole.tie = DescribeTie(graph.nodes[n], results);
    if (!whole.tie.empty()) return absl::OkStatus();
    std::vector<ValueId> captured;
    Subject single;
    COFACTOR_ASSIGN_OR_RETURN(single.graph, Extract(graph, n, n + 1, outputs, captured));
    for (size_t i = 0; i < captured.size(); ++i) {
      single.inputs[single.graph[single.graph.inputs[i].value].name] =
          values.at(as_output(captured[i]).name);
    }
    single.wrt = DifferentiableInputs(single.graph);
    // A node that cannot be checked alone, such as one of integers, is no suspect.
    GradientReport report;
    if (Checker(options, report).Check(single).ok() && !report.passed()) return absl::OkStatus();
  }
  whole.faulty_node.clear();
  return absl::OkStatus();
}

}  // namespace

std::string GradientReport::ToString() const {
  std::string text =
      absl::StrCat(passed() ? "passed" : "FAILED", ": ", compared, " derivatives compared");
  if (inconclusive > 0)
    absl::StrAppend(&text, "; at ", inconclusive, " the differences did not settle");
  if (compared > 0) {
    absl::StrAppendFormat(
        &text, "\nworst: %s derivative by \"%s\"%s: the rules give %.10g, differences %.10g",
        worst.order == 1 ? "first" : "second", worst.value, worst.where, worst.analytic,
        worst.numeric);
  }
  if (!tie.empty()) {
    absl::StrAppend(&text, "\n", faulty_node, ": ", tie,
                    ", where their vectors have no derivative");
  } else if (!faulty_node.empty()) {
    absl::StrAppend(&text, "\nthe rule of ", faulty_node,
                    " is wrong, or the operator is not smooth there");
  }
  return text;
}

absl::StatusOr<GradientReport> CheckGradient(const absl::StatusOr<Graph>& graph,
                                             const NamedTensors& inputs,
                                             const GradientCheckOptions& options) {
  COFACTOR_RETURN_IF_ERROR(graph.status());
  if (options.order != 1 && options.order != 2)
    return Invalid("the order must be 1 or 2, not ", options.order);
  if (options.max_elements < 0) return Invalid("max_elements is negative");
  COFACTOR_ASSIGN_OR_RETURN(const Subject subject,
                            Widen(WithoutState(*graph), inputs, options.wrt));
  GradientReport report;
  COFACTOR_RETURN_IF_ERROR(Checker(options, report).Check(subject));
  if (!report.passed()) COFACTOR_RETURN_IF_ERROR(FindFaultyNode(subject, report, options));
  return report;
}

}  // namespace cofactor
