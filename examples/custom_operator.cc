// Registers an operator, the trace of a matrix, with its shape rule, kernel and gradient. It has no
// CUDA kernel, so on a GPU it runs on the CPU between copies. Usage: custom_operator [cpu|cuda]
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
                                           .shape_rule = TraceShape}));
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

  COFACTOR_ASSIGN_OR_RETURN(const auto session,
                            cofactor::Session::Create(g.Build(), {.device = device}));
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
