#include "cofactor/runtime/session/placement.h"

#include "cofactor/runtime/graph/registry.h"

namespace cofactor {
namespace {

// Where a tensor of a CPU kernel lies in the host workspace.
struct HostCopy {
  size_t offset;
  size_t bytes;
};

Kernel WrapInCopies(const Kernel& on_cpu, const KernelRequest& request) {
  Kernel wrapper{.explain = on_cpu.explain, .only_warns = on_cpu.only_warns};
  size_t& end = wrapper.host_workspace_bytes;
  end = AlignUp(on_cpu.workspace_bytes) + AlignUp(on_cpu.host_workspace_bytes);
  std::vector<HostCopy> copies;
  for (const auto* specs : {&request.inputs, &request.outputs}) {
    for (const TensorSpec& spec : *specs) {
      copies.push_back({end, spec.bytes()});
      end += AlignUp(spec.bytes());
    }
  }
  wrapper.run = [on_cpu, copies, inputs = request.inputs.size()](const KernelArgs& args) {
    const auto on_device = [&](size_t i) {
      return i < inputs ? args.inputs[i] : args.outputs[i - inputs];
    };
    absl::InlinedVector<void*, 8> host(copies.size());
    for (size_t i = 0; i < copies.size(); ++i) {
      if (on_device(i) == nullptr) continue;
      host[i] = args.host_workspace + copies[i].offset;
      if (i < inputs)
        COFACTOR_RETURN_IF_ERROR(args.stream.Copy(host[i], on_device(i), copies[i].bytes));
    }
    COFACTOR_RETURN_IF_ERROR(args.stream.Wait());
    FailureRecord record;
    COFACTOR_RETURN_IF_ERROR(on_cpu.run({host.data(),
                                         host.data() + inputs,
                                         args.host_workspace,
                                         args.host_workspace + AlignUp(on_cpu.workspace_bytes),
                                         args.stream,
                                         {&record, args.failures.alarm}}));
    for (size_t i = inputs; i < copies.size(); ++i) {
      if (host[i] != nullptr)
        COFACTOR_RETURN_IF_ERROR(args.stream.Copy(on_device(i), host[i], copies[i].bytes));
    }
    if (record.count > 0) {
      COFACTOR_RETURN_IF_ERROR(args.stream.Copy(args.failures.record, &record, sizeof(record)));
    }
    return args.stream.Wait();
  };
  return wrapper;
}

absl::StatusOr<Kernel> KernelOn(DeviceKind place, DType type, const KernelRequest& request) {
  const OpDef& op = *request.node.op;
  const KernelFactory* factory = Registry::Default().FindKernel(op, place, type);
  if (factory == nullptr) return Unsupported(op.name, " has no kernel for ", NameOf(type));
  if (place == request.provider.device().kind) return (*factory)(request);
  COFACTOR_ASSIGN_OR_RETURN(
      const Kernel on_cpu,
      (*factory)({request.node, request.inputs, request.outputs, CpuProvider(), request.threads}));
  return WrapInCopies(on_cpu, request);
}

}  // namespace

DeviceKind PlaceNode(const Graph& graph, const Node& node, DeviceKind wanted) {
  const bool has_kernel =
      Registry::Default().FindKernel(*node.op, wanted, graph.ElementType(node)) != nullptr;
  return has_kernel ? wanted : DeviceKind::kCpu;
}

TensorSpec SpecOf(const ValueInfo& value) {
  return {value.type.dtype, *value.type.shape(), value.constant};
}

absl::StatusOr<Kernel> MakeKernel(const Graph& graph, const Node& node,
                                  const std::vector<TensorSpec>& outputs, Provider& provider,
                                  int threads) {
  KernelRequest request{node, {}, outputs, provider, threads};
  for (const ValueId input : node.inputs) {
    request.inputs.push_back(input == kNoValue ? TensorSpec() : SpecOf(graph[input]));
  }
  const DeviceKind place = PlaceNode(graph, node, provider.device().kind);
  return Annotate(KernelOn(place, graph.ElementType(node), request), node.Describe());
}

absl::StatusOr<Kernel> KernelOnCpu(const KernelRequest& request) {
  return KernelOn(DeviceKind::kCpu, request.inputs[0].dtype, request);
}

bool HasNoWork(const Node& node, const std::vector<TensorSpec>& outputs) {
  return !node.check && !outputs.empty() &&
         std::ranges::all_of(outputs, [](const TensorSpec& spec) { return spec.bytes() == 0; });
}

}  // namespace cofactor
