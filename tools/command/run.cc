#include "cofactor/frontends/files.h"
#include "commands.h"
#include "tensors.h"

namespace cofactor::command {

absl::Status Run(const Arguments& arguments) {
  COFACTOR_ASSIGN_OR_RETURN(Graph model, LoadOnnx(arguments.model));
  // There is no next run to carry the state to, so it is given and written like any other value,
  // where there is room for it.
  if (HasExtension(arguments.output, ".npy") && model.outputs.size() > 1)
    std::erase_if(model.outputs, [](const GraphOutput& output) { return !output.updates.empty(); });
  COFACTOR_ASSIGN_OR_RETURN(const Session session,
                            Session::Create(WithoutState(std::move(model)), arguments.session));
  const Graph& graph = session.graph();
  COFACTOR_RETURN_IF_ERROR(CheckOutputPath(graph, arguments.output));
  COFACTOR_ASSIGN_OR_RETURN(const NamedTensors named, ReadInputs(graph, arguments.inputs));
  COFACTOR_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, session.Arrange(named));
  std::vector<Tensor> outputs(graph.outputs.size());
  COFACTOR_RETURN_IF_ERROR(session.Run(inputs, outputs));
  return arguments.output.empty() ? PrintOutputs(graph, outputs)
                                  : SaveOutputs(graph, outputs, arguments.output);
}

}  // namespace cofactor::command
