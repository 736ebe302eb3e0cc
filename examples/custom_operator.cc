// Registers an operator, the trace of a matrix, with its rules, kernel and gradient. It has no CUDA
// kernel, so on a GPU it runs on the CPU between copies unless it is fused.
// Usage: custom_operator [cpu|cuda]
#include <iostream>

#include "cofactor/cofactor.h"

namespace {

using cofactor::Value;

absl::Status TraceShape(cofactor::ShapeContext& context) {
  const cofactor::Dims& dims = context.dims(0);
  if (dims.size() < 2 || dims.back().Contradicts(dims[dims.size() - 2])) {
    return cofactor::Invalid("A is not a square matrix");
  }
  return context.SetDims({dims.begin(), dims.end() - 2});
}

// (n,n)->(): an item is a matrix of the input, and a number of the output.
cofactor::ItemRanks TraceBatch(const cofactor::NodeView& /*view*/) { return {{2}, 0}; }

// The work on one item, recorded once when a run is planned.
cofactor::ItemWork TraceWork(const cofactor::NodeView& view) {
  using cofactor::fusion::Numbers;
  const int64_t n = view.shape(0).back();
  const auto trace = [n](const std::vector<Numbers>& inputs) {
    cofactor::fusion::Number sum = inputs[0][0];
    for (int64_t i = 1; i < n; ++i) sum = sum + inputs[0][i * n + i];
    return Numbers{sum};
  };
  return {{.record = cofactor::fusion::Formula(trace), .cost = n * n}};
}

// Called once for each shape. What it returns is called on each run.
template <class T>
cofactor::Kernel TraceKernel(const cofactor::KernelRequest& request) {
  const int64_t count = request.outputs[0].size();
  const int64_t n = request.inputs[0].shape.back();
  return {[count, n](const cofactor::KernelArgs& args) {
    for (int64_t item = 0; item < count; ++item) {
      T sum = 0;
      for (int64_t i = 0; i < n; ++i) sum += args.in<T>(0)[(item * n + i) * n + i];
      args.out<T>(0)[item] = sum;
    }
    return absl::OkStatus();
  }};
}

// dA = dy·I
std::vector<Value> TraceGradient(const cofactor::RuleContext& context) {
  return {Unsqueeze(context.cotangents[0], {-2, -1}) * EyeLike(context.inputs[0])};
}

absl::Status RegisterTrace() {
  cofactor::Registry& registry = cofactor::Registry::Default();
  COFACTOR_RETURN_IF_ERROR(registry.AddOp({.name = "MyTrace",
                                           .domain = "org.example",
                                           .types = cofactor::kFloatTypes,
                                           .inputs = {{"A"}},
                                           .shape_rule = TraceShape,
                                           .batch_rule = TraceBatch,
                                           .item_rule = TraceWork}));
  registry.AddKernel("MyTrace", cofactor::DeviceKind::kCpu, cofactor::kFloat32, TraceKernel<float>);
  registry.AddKernel("MyTrace", cofactor::DeviceKind::kCpu, cofactor::kFloat64,
                     TraceKernel<double>);
  return cofactor::AddGradientRule("MyTrace", TraceGradient);
}

absl::Status Run(const char* device) {
  COFACTOR_RETURN_IF_ERROR(RegisterTrace());
  cofactor::GraphBuilder g;
  const Value a = g.Input("a", cofactor::kFloat32, {"batch", 2, 2});
  g.Output("trace", cofactor::Apply("MyTrace", {Inverse(a)}));
  COFACTOR_ASSIGN_OR_RETURN(const auto matrices,
                            cofactor::Tensor::FromValues<float>({1, 2, 2}, {4, 2, 2, 5}));

  const auto print_steps = [](const cofactor::PlanSummary& plan) {
    for (const cofactor::StepSummary& step : plan.steps) std::cout << step.label << '\n';
  };
  COFACTOR_ASSIGN_OR_RETURN(
      const auto session,
      cofactor::Session::Create(g.Build(), {.device = device, .on_plan = print_steps}));
  COFACTOR_ASSIGN_OR_RETURN(auto outputs, session.Run({{"a", matrices}}));
  std::cout << "trace of the inverse " << outputs["trace"].values<float>()[0] << '\n';

  COFACTOR_ASSIGN_OR_RETURN(const auto report,
                            CheckGradient(g.Build(), {{"a", matrices}}, {.order = 2}));
  std::cout << report.ToString() << '\n';
  return report.passed() ? absl::OkStatus() : absl::InternalError("the rule is wrong");
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Run(argc > 1 ? argv[1] : "cpu");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
