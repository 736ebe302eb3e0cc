#include "cofactor/runtime/session/plan.h"

#include <atomic>
#include <cstring>
#include <numeric>

#include "cofactor/runtime/graph/op_def.h"
#include "cofactor/runtime/graph/registry.h"
#include "cofactor/runtime/session/arena_layout.h"
#include "cofactor/runtime/session/placement.h"
#include "cofactor/runtime/session/prepare.h"

namespace cofactor {
namespace {

using Space = Location::Space;

// Lays out a simplified graph whose shapes are all known. A value that aliases another shares the
// buffer of the first in the chain, its root; everything below is kept by root.
class Planner {
 public:
  Planner(const FusedGraph& fused, Provider& provider, int threads, DeviceConstants& constants)
      : graph_(fused.graph),
        fusions_(fused.fusions),
        provider_(provider),
        threads_(threads),
        constants_(constants),
        used_(graph_.UsedValues()),
        root_(graph_.values.size()),
        readers_left_(graph_.values.size()),
        location_(graph_.values.size()) {}

  absl::StatusOr<Plan> Run() && {
    FindRootsAndReaders();
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      location_[graph_.inputs[i].value] = {Space::kInput, i};
    }
    // A kernel writes straight into an output, unless another has claimed its result.
    std::vector<size_t> copied_outputs;
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const ValueId root = root_[graph_.outputs[i].value];
      plan_.outputs.push_back(SpecOf(graph_[graph_.outputs[i].value]));
      if (graph_[root].producer >= 0 && location_[root].space == Space::kNowhere) {
        location_[root] = {Space::kOutput, i};
      } else {
        copied_outputs.push_back(i);
      }
    }
    for (size_t n = 0; n < graph_.nodes.size(); ++n) {
      const Node& node = graph_.nodes[n];
      if (!node.op->aliases_input) COFACTOR_RETURN_IF_ERROR(AddStep(node, fusions_[n]));
    }
    for (const size_t output : copied_outputs) COFACTOR_RETURN_IF_ERROR(AddCopyToOutput(output));
    plan_.arena_bytes = arena_.size();
    return std::move(plan_);
  }

 private:
  // The root of an input that the kernel reads from memory, or kNoValue.
  ValueId ReadRoot(const Node& node, size_t i) const {
    return node.inputs[i] == kNoValue || node.op->input(i).by_value ? kNoValue
                                                                    : root_[node.inputs[i]];
  }

  size_t BytesOf(ValueId id) const { return SpecOf(graph_[id]).bytes(); }

  void FindRootsAndReaders() {
    std::iota(root_.begin(), root_.end(), 0);
    for (const Node& node : graph_.nodes) {
      if (node.op->aliases_input) {
        root_[node.outputs[0]] = root_[node.inputs[0]];
        continue;
      }
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (const ValueId root = ReadRoot(node, i); root != kNoValue) ++readers_left_[root];
      }
    }
  }

  absl::StatusOr<Location> Locate(ValueId root) {
    if (root == kNoValue) return Location();
    if (location_[root].space == Space::kNowhere) {
      location_[root] = {Space::kConstant, plan_.constants.size()};
      COFACTOR_ASSIGN_OR_RETURN(plan_.constants.emplace_back(),
                                constants_.Get(graph_[root].constant, provider_.device()));
    }
    return location_[root];
  }

  // An input in the arena that this node is the last to read, and that its first output could take
  // over.
  ValueId FindDonor(const Node& node, const TensorSpec& output) const {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId root = ReadRoot(node, i);
      if (root == kNoValue || location_[root].space != Space::kArena || readers_left_[root] != 1)
        continue;
      const TensorSpec input = SpecOf(graph_[node.inputs[i]]);
      if (input.dtype == output.dtype && input.shape == output.shape) return root;
    }
    return kNoValue;
  }

  void FreeIfUnread(ValueId root) {
    if (readers_left_[root] != 0 || location_[root].space != Space::kArena) return;
    arena_.Free(std::exchange(location_[root], {}).index, BytesOf(root));
  }

  void Append(Step step, StepSummary summary, ValueId result) {
    summary.label = step.label;
    if (result != kNoValue) absl::StrAppend(&summary.label, ": ", ToString(graph_[result].type));
    plan_.summaries.push_back(std::move(summary));
    plan_.max_operands = std::max(plan_.max_operands, step.operands.size());
    plan_.steps.push_back(std::move(step));
  }

  absl::Status AddStep(const Node& node, const FusedGraph::Fusion& fusion) {
    std::vector<TensorSpec> outputs;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const bool wanted = used_[node.outputs[i]] || !node.op->output(i).optional;
      outputs.push_back(wanted ? SpecOf(graph_[node.outputs[i]]) : TensorSpec());
    }
    Step step{.label = node.Describe(), .kernel = fusion.kernel, .num_inputs = node.inputs.size()};
    if (!step.kernel.run && !HasNoWork(node, outputs)) {
      COFACTOR_ASSIGN_OR_RETURN(step.kernel,
                                MakeKernel(graph_, node, outputs, provider_, threads_));
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      COFACTOR_ASSIGN_OR_RETURN(step.operands.emplace_back(), Locate(ReadRoot(node, i)));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      Location& location = location_[node.outputs[i]];
      if (outputs[i].present() && location.space == Space::kNowhere) {
        const ValueId donor =
            i == 0 && step.kernel.in_place ? FindDonor(node, outputs[0]) : kNoValue;
        location = donor != kNoValue ? std::exchange(location_[donor], {})
                                     : Location{Space::kArena, arena_.Allocate(outputs[i].bytes())};
      }
      step.operands.push_back(location);
    }
    step.workspace_offset = arena_.Allocate(step.kernel.workspace_bytes);
    arena_.Free(step.workspace_offset, step.kernel.workspace_bytes);
    plan_.host_workspace_bytes =
        std::max(plan_.host_workspace_bytes, step.kernel.host_workspace_bytes);

    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId root = ReadRoot(node, i);
      if (root != kNoValue && --readers_left_[root] == 0) FreeIfUnread(root);
    }
    for (const ValueId output : node.outputs) FreeIfUnread(output);
    if (step.kernel.run)
      Append(std::move(step), fusion.summary, outputs.empty() ? kNoValue : node.outputs[0]);
    return absl::OkStatus();
  }

  absl::Status AddCopyToOutput(size_t output) {
    COFACTOR_ASSIGN_OR_RETURN(const Location source, Locate(root_[graph_.outputs[output].value]));
    const auto copy = [bytes = plan_.outputs[output].bytes()](const KernelArgs& args) {
      return args.stream.Copy(args.outputs[0], args.inputs[0], bytes);
    };
    Append({.label = absl::StrCat("output \"", graph_.outputs[output].name, "\""),
            .kernel = {copy},
            .operands = {source, {Space::kOutput, output}},
            .num_inputs = 1},
           {}, graph_.outputs[output].value);
    return absl::OkStatus();
  }

  const Graph& graph_;
  const std::vector<FusedGraph::Fusion>& fusions_;
  Provider& provider_;
  int threads_;
  DeviceConstants& constants_;
  std::vector<bool> used_;
  std::vector<ValueId> root_;
  std::vector<int> readers_left_;
  std::vector<Location> location_;
  ArenaLayout arena_;
  Plan plan_;
};

}  // namespace

bool Plan::Fits(std::span<const Tensor> tensors) const {
  return std::ranges::equal(inputs, tensors, [](const TensorSpec& spec, const Tensor& tensor) {
    return Describes(spec, tensor) &&
           (!spec.constant.defined() || spec.size() == 0 ||
            std::memcmp(spec.constant.data(), tensor.data(), spec.bytes()) == 0);
  });
}

absl::StatusOr<Tensor> DeviceConstants::Get(const Tensor& host, Device device) {
  if (device.is_cpu()) return host;
  const std::scoped_lock lock(mutex_);
  if (copies_.size() >= purge_at_) {
    absl::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
    purge_at_ = 2 * copies_.size() + 1;
  }
  std::weak_ptr<void>& entry = copies_[{host.data(), host.bytes()}];
  std::shared_ptr<void> memory = entry.lock();
  if (!memory) {
    COFACTOR_ASSIGN_OR_RETURN(const Tensor copy, host.To(device));
    // The copy keeps the original alive, so that its address cannot come to mean something else.
    entry = memory = {std::make_shared<std::pair<Tensor, Tensor>>(host, copy), copy.data()};
  }
  return Tensor::Wrap(host.dtype(), host.shape(), std::move(memory), device);
}

absl::StatusOr<Plan> LayOut(const FusedGraph& fused, Provider& provider, int threads,
                            DeviceConstants& constants) {
  return Planner(fused, provider, threads, constants).Run();
}

absl::StatusOr<Plan> MakePlan(const Graph& graph, std::span<const Tensor> inputs,
                              const std::vector<bool>& by_value, Provider& provider,
                              const SessionOptions& options, bool with_fusion,
                              DeviceConstants& constants) {
  std::vector<ValueInfo> given;
  std::vector<TensorSpec> specs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    ValueInfo& input = given.emplace_back(graph[graph.inputs[i].value]);
    input.type = inputs[i].type();
    if (by_value[i]) {
      COFACTOR_ASSIGN_OR_RETURN(input.constant, inputs[i].Clone());
    }
    specs.push_back(SpecOf(input));
  }
  const auto make = [&]() -> absl::StatusOr<Plan> {
    COFACTOR_ASSIGN_OR_RETURN(Graph specialised,
                              Specialise(graph, options, provider.device().kind, given));
    const Fuser fuser = Registry::Default().fuser(provider.device().kind);
    COFACTOR_ASSIGN_OR_RETURN(const FusedGraph fused,
                              with_fusion&& fuser
                                  ? fuser(std::move(specialised), provider, options.threads)
                                  : FusedGraph::Unfused(std::move(specialised)));
    return LayOut(fused, provider, options.threads, constants);
  };
  // Whatever is wrong with control flow, the host finds out when it comes there.
  absl::StatusOr<Plan> made = make();
  if (!made.ok() && !HasControlFlow(graph)) return made;
  Plan plan = made.ok() ? *std::move(made) : Plan{.obstacle = std::string(made.status().message())};
  static std::atomic<uintptr_t> plans_made = 0;
  plan.serial = plans_made++;
  plan.with_fusion = with_fusion;
  plan.inputs = std::move(specs);
  plan.total_bytes = plan.arena_bytes;
  for (const auto* some : {&plan.inputs, &plan.outputs}) {
    for (const TensorSpec& spec : *some) plan.total_bytes += plan.bytes.emplace_back(spec.bytes());
  }
  for (const Tensor& constant : plan.constants) plan.total_bytes += constant.bytes();
  return plan;
}

}  // namespace cofactor
