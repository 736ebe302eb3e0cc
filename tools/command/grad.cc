#include <iostream>

#include "commands.h"
#include "tensors.h"

namespace cofactor::command {

absl::Status WriteGradient(const Arguments& arguments) {
  return SaveOnnx(GradientGraph(LoadOnnx(arguments.model), arguments.gradient), arguments.output,
                  {.strict = arguments.strict});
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
