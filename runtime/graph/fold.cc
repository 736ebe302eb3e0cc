#include "cofactor/runtime/graph/op_def.h"
#include "cofactor/runtime/graph/simplify.h"
#include "cofactor/runtime/session/placement.h"

namespace cofactor {

absl::StatusOr<std::vector<Tensor>> Fold(const Graph& graph, const Node& node,
                                         const std::vector<ValueInfo>& outputs) {
  if (node.op->aliases_input) {
    const TensorSpec view = SpecOf(outputs[0]);
    return std::vector{
        Tensor::Wrap(view.dtype, view.shape, graph[node.inputs[0]].constant.memory())};
  }
  std::vector<void*> pointers;
  pointers.reserve(node.inputs.size() + outputs.size());
  for (const ValueId id : node.inputs) {
    pointers.push_back(id == kNoValue ? nullptr : graph[id].constant.data());
  }
  std::vector<TensorSpec> specs;
  std::vector<Tensor> results;
  for (const ValueInfo& output : outputs) {
    const TensorSpec& spec = specs.emplace_back(SpecOf(output));
    COFACTOR_ASSIGN_OR_RETURN(results.emplace_back(), Tensor::Allocate(spec.dtype, spec.shape));
    pointers.push_back(results.back().data());
  }
  if (HasNoWork(node, specs)) return results;

  Provider& cpu = CpuProvider();
  COFACTOR_ASSIGN_OR_RETURN(const Kernel kernel, MakeKernel(graph, node, specs, cpu, 1));
  COFACTOR_ASSIGN_OR_RETURN(const auto workspace, cpu.Allocate(kernel.workspace_bytes));
  COFACTOR_ASSIGN_OR_RETURN(const auto host_workspace, cpu.Allocate(kernel.host_workspace_bytes));
  COFACTOR_ASSIGN_OR_RETURN(const auto stream, cpu.NewStream());
  FailureRecord record;
  absl::Status status = kernel.run({pointers.data(),
                                    pointers.data() + node.inputs.size(),
                                    static_cast<std::byte*>(workspace.get()),
                                    static_cast<std::byte*>(host_workspace.get()),
                                    *stream,
                                    {&record, stream->alarm()}});
  if (record.count > 0) status.Update(kernel.explain(record));
  COFACTOR_RETURN_IF_ERROR(Annotate(status, node.Describe()));
  return results;
}

}  // namespace cofactor
