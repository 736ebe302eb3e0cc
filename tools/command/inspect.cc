#include <iostream>
#include <set>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "cofactor/runtime/session/placement.h"
#include "cofactor/runtime/session/prepare.h"
#include "commands.h"
#include "tensors.h"

namespace cofactor::command {
namespace {

std::string DotLabel(std::string_view text) {
  return "\"" +
         absl::StrReplaceAll(text,
                             {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}, {"\n", "\\n"}}) +
         "\"";
}

// Identifiers are numbers, so users' names appear only inside labels.
void PrintDot(const Graph& graph) {
  const auto source = [&](ValueId id) {
    return graph[id].producer >= 0 ? absl::StrCat("node", graph[id].producer)
                                   : absl::StrCat("value", id);
  };
  const auto edge = [&](ValueId id, const std::string& target) {
    std::cout << "  " << source(id) << " -> " << target
              << " [label=" << DotLabel(ToString(graph[id].type)) << "];\n";
  };
  std::cout << "digraph {\n";
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph[id].producer >= 0) continue;
    std::cout << "  " << source(id) << " [label=" << DotLabel(graph[id].name)
              << (graph[id].constant.defined() ? ", shape=plain" : "") << "];\n";
  }
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    std::cout << "  node" << n << " [label=" << DotLabel(node.op->name + "\n" + node.name)
              << ", shape=box];\n";
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) edge(input, absl::StrCat("node", n));
    }
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    std::cout << "  output" << i << " [label=" << DotLabel(graph.outputs[i].name) << "];\n";
    edge(graph.outputs[i].value, absl::StrCat("output", i));
  }
  std::cout << "}\n";
}

void PrintSummary(const Graph& graph) {
  std::cout << "inputs\n";
  for (const GraphInput& input : graph.inputs) {
    std::cout << "  " << graph[input.value].name << ": " << ToString(graph[input.value].type)
              << (input.default_value.defined() ? " (optional)" : "") << '\n';
  }
  std::cout << "outputs\n";
  for (const GraphOutput& output : graph.outputs)
    std::cout << "  " << output.name << ": " << ToString(graph[output.value].type)
              << (output.updates.empty() ? "" : " (the next " + output.updates + ")") << '\n';
  std::map<std::string, int> counts;
  for (const Node& node : graph.nodes) ++counts[node.op->name];
  std::cout << "operators (" << graph.nodes.size() << " nodes)\n";
  for (const auto& [op, count] : counts) std::cout << "  " << op << ": " << count << '\n';
}

// Returns whether there were any.
absl::StatusOr<bool> PrintNodesOnCpu(const Graph& graph, Device device) {
  COFACTOR_ASSIGN_OR_RETURN(const Graph prepared,
                            Prepare(graph, {.device = device.ToString()}, device.kind));
  bool any_moved = false;
  for (const Node& node : prepared.nodes) {
    for (const auto& [name, subgraph] : node.Subgraphs()) {
      COFACTOR_ASSIGN_OR_RETURN(const bool inside, PrintNodesOnCpu(*subgraph, device));
      any_moved |= inside;
    }
    // Nodes without any kernel are aliases, shape arithmetic, or lowered once shapes are known.
    const bool computes = Registry::Default().FindKernel(*node.op, DeviceKind::kCpu,
                                                         prepared.ElementType(node)) != nullptr;
    if (!computes || PlaceNode(prepared, node, device.kind) == device.kind) continue;
    std::cout << "  " << node.Describe() << ": cpu, with copies\n";
    any_moved = true;
  }
  return any_moved;
}

absl::Status PrintPlacement(const Graph& graph, Device device) {
  if (!device.is_cpu()) COFACTOR_RETURN_IF_ERROR(LoadCudaKernels());
  std::cout << "placement\n";
  COFACTOR_ASSIGN_OR_RETURN(const bool any_moved, PrintNodesOnCpu(graph, device));
  std::cout << (any_moved ? "  the rest: " : "  every node: ") << device.ToString() << '\n';
  return absl::OkStatus();
}

void PrintSteps(const std::vector<StepSummary>& steps, const std::string& indent,
                bool with_programs) {
  for (const StepSummary& step : steps) {
    std::cout << indent << step.label << '\n';
    if (!step.note.empty()) std::cout << indent << "  (" << step.note << ")\n";
    PrintSteps(step.parts, indent + "  ", with_programs);
    if (!with_programs || !step.program) continue;
    const std::string program = step.program();
    for (const std::string_view line : absl::StrSplit(program, '\n', absl::SkipEmpty()))
      std::cout << indent << "  | " << line << '\n';
  }
}

// A stage is planned when the one before it has run, so the model is run once, on inputs that are
// invented where none are given.
absl::Status PrintPlan(const Arguments& arguments) {
  // A loop may plan its body anew in each iteration, and a failed check plans its stage again.
  std::set<std::string> printed;
  SessionOptions options = arguments.session;
  options.on_plan = [&](const PlanSummary& plan) {
    if (!printed.insert(plan.stage).second) return;
    std::cout << plan.stage << '\n';
    PrintSteps(plan.steps, "  ", arguments.plan == "ir");
  };
  COFACTOR_ASSIGN_OR_RETURN(const Session session,
                            Session::Create(LoadOnnx(arguments.model), options));
  COFACTOR_ASSIGN_OR_RETURN(NamedTensors inputs, ReadInputs(session.graph(), arguments.inputs));
  COFACTOR_RETURN_IF_ERROR(InventInputs(session.graph(), arguments.dims, 1, inputs));
  return session.Run(inputs).status();
}

}  // namespace

absl::Status Inspect(const Arguments& arguments) {
  if (!arguments.plan.empty()) return PrintPlan(arguments);
  COFACTOR_ASSIGN_OR_RETURN(const Device device, Device::Parse(arguments.session.device));
  COFACTOR_ASSIGN_OR_RETURN(const Graph graph, LoadOnnx(arguments.model));
  if (arguments.dot) {
    PrintDot(graph);
    return absl::OkStatus();
  }
  PrintSummary(graph);
  return PrintPlacement(graph, device);
}

}  // namespace cofactor::command
