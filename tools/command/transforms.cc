#include <iostream>

#include "commands.h"
#include "tensors.h"

namespace cofactor::command {

namespace {

template <class Options>
absl::Status Write(const Arguments& arguments,
                   absl::StatusOr<Graph> (*transform)(absl::StatusOr<Graph>, const Options&),
                   const Options& options) {
  return SaveOnnx(transform(LoadOnnx(arguments.model), options), arguments.output,
                  {.strict = arguments.strict});
}

JacobianOptions JacobianOptionsOf(const Arguments& arguments) {
  return {arguments.gradient.wrt, arguments.gradient.of, arguments.batch_dims, arguments.mode};
}

}  // namespace

absl::Status WriteGradient(const Arguments& arguments) {
  return Write(arguments, GradientGraph, arguments.gradient);
}

absl::Status WriteJvp(const Arguments& arguments) {
  return Write(arguments, JvpGraph,
               {arguments.gradient.wrt, arguments.gradient.of, arguments.tangent_suffix});
}

absl::Status WriteJacobian(const Arguments& arguments) {
  return Write(arguments, JacobianGraph, JacobianOptionsOf(arguments));
}

absl::Status WriteHessian(const Arguments& arguments) {
  return Write(arguments, HessianGraph, JacobianOptionsOf(arguments));
}

absl::Status WriteVmap(const Arguments& arguments) {
  return Write(arguments, VmapGraph, arguments.vmap);
}

absl::Status WriteForOnnxRuntime(const Arguments& arguments) {
  return SaveOnnx(LoadOnnx(arguments.model), arguments.output, {.for_onnxruntime = true});
}

absl::Status WriteLeastSquares(const Arguments& arguments) {
  LeastSquaresOptions options = arguments.least_squares;
  for (const std::string& plus : arguments.plus) {
    const size_t equals = plus.find('=');
    if (equals == std::string::npos) return Invalid("--plus takes NAME=MODEL, not \"", plus, "\"");
    COFACTOR_ASSIGN_OR_RETURN(options.plus[plus.substr(0, equals)],
                              LoadOnnx(plus.substr(equals + 1)));
  }
  return Write(arguments, LeastSquaresGraph, options);
}

absl::Status Gradcheck(const Arguments& arguments) {
  // More than 1, so that a rule that mishandles broadcasting is caught.
  constexpr int64_t kDefaultSize = 2;
  COFACTOR_ASSIGN_OR_RETURN(const Graph graph, LoadOnnx(arguments.model));
  COFACTOR_ASSIGN_OR_RETURN(NamedTensors inputs, ReadInputs(graph, arguments.inputs));
  COFACTOR_RETURN_IF_ERROR(InventInputs(graph, arguments.dims, kDefaultSize, inputs));
  COFACTOR_ASSIGN_OR_RETURN(
      const GradientReport report,
      CheckGradient(
          graph, inputs,
          {.wrt = arguments.gradient.wrt, .order = arguments.order, .session = arguments.session}));
  std::cout << report.ToString() << '\n';
  return report.passed() ? absl::OkStatus()
                         : absl::FailedPreconditionError("the gradient check failed");
}

}  // namespace cofactor::command
