#include "cofactor/runtime/graph/simplify.h"

#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "cofactor/runtime/graph/inference.h"
#include "cofactor/runtime/graph/registry.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

// Folding may make a constant this many elements larger than its inputs.
constexpr int64_t kMaxFoldedGrowth = 1024;

// The values that some shape depends on: these are folded whatever their size.
std::vector<bool> ValuesBehindShapes(const Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const Node& node : graph.nodes | std::views::reverse) {
    const bool output_needed =
        std::ranges::any_of(node.outputs, [&](ValueId id) { return needed[id]; });
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const InputDef& input = node.op->input(i);
      if (node.inputs[i] != kNoValue && (input.by_value || (output_needed && !input.shape_only))) {
        needed[node.inputs[i]] = true;
      }
    }
  }
  return needed;
}

// One pass over a graph. The nodes that lowering adds are only changed by the next.
class Sweep {
 public:
  Sweep(const Graph& graph, DeviceKind device, const ControlFlowRewriter& control)
      : behind_shapes_(ValuesBehindShapes(graph)), device_(device), control_(control) {}

  bool needs_another() const { return needs_another_; }

  std::vector<Value> operator()(GraphBuilder& builder, Node node) {
    auto outputs = Infer(builder.graph(), node);
    if (!outputs.ok()) return {node.outputs.size(), builder.Fail(outputs.status())};
    if (auto twin = FindTwin(builder, node)) return builder[twin->outputs];
    if (auto known = KnownIntegers(builder, *outputs); !known.empty() && !node.check) return known;

    const std::vector<Value> inputs = builder[node.inputs];
    const size_t first_added = builder.graph().nodes.size();
    std::vector<Value> result = Widen(builder, node);
    if (result.empty() && node.op->control == nullptr && ShapesAreKnown(node, inputs, *outputs)) {
      if (node.op->lower) result = node.op->lower({builder, node, inputs, *outputs, device_});
      if (result.empty()) {
        if (auto folded = TryFold(builder, node, *outputs); !folded.empty()) return folded;
      }
    }
    if (node.op->control != nullptr && control_ && ShapesAreKnown(node, inputs, {}))
      result = control_(builder, node);
    if (!result.empty()) {
      for (size_t n = first_added; !needs_another_ && n < builder.graph().nodes.size(); ++n)
        needs_another_ = !Settle(builder, n);
      return result;
    }
    emitted_[{node.op, node.inputs}].push_back(builder.graph().nodes.size());
    return builder.AddInferred(std::move(node), std::move(outputs));
  }

 private:
  // Whether another sweep would leave an added node as it is. It then counts as emitted.
  bool Settle(GraphBuilder& builder, size_t index) {
    const Node node = builder.graph().nodes[index];
    const std::vector<Value> inputs = builder[node.inputs];
    std::vector<ValueInfo> outputs;
    for (const Value output : builder[node.outputs]) outputs.push_back(output.info());
    const auto varies = [](Value x) { return x && !x.info().constant.defined(); };
    if (node.op->control != nullptr || !ShapesAreKnown(node, inputs, outputs) ||
        std::ranges::none_of(inputs, varies) || FindTwin(builder, node) != nullptr)
      return false;
    bool stays = false;
    const absl::Status tried = builder.Try([&] {
      stays =
          KnownIntegers(builder, outputs).empty() && Widen(builder, node).empty() &&
          (!node.op->lower || node.op->lower({builder, node, inputs, outputs, device_}).empty());
    });
    emitted_[{node.op, node.inputs}].push_back(index);
    return stays && tried.ok();
  }

  // An earlier node that computes the same, and checks at least as much.
  const Node* FindTwin(const GraphBuilder& builder, const Node& node) const {
    const auto candidates = emitted_.find({node.op, node.inputs});
    if (candidates == emitted_.end() || node.outputs.empty()) return nullptr;
    for (const size_t index : candidates->second) {
      const Node& other = builder.graph().nodes[index];
      if ((other.check || !node.check) &&
          std::ranges::equal(std::views::values(node.attributes),
                             std::views::values(other.attributes), SameAttribute)) {
        return &other;
      }
    }
    return nullptr;
  }

  // Shape arithmetic that the shape rule has done already.
  static std::vector<Value> KnownIntegers(GraphBuilder& builder,
                                          const std::vector<ValueInfo>& outputs) {
    if (outputs.size() != 1 || !outputs[0].elements) return {};
    const std::optional<Shape> elements = KnownShape(*outputs[0].elements);
    const std::optional<Shape> shape = outputs[0].type.shape();
    if (!elements || !shape) return {};
    const auto wide = Tensor::FromValues(*shape, Ints(elements->begin(), elements->end()));
    return {builder.Constant(wide.ok() ? wide->As(outputs[0].type.dtype) : wide)};
  }

  // Casts around a node that has no kernel for its 16-bit type. This comes before lowering, so that
  // the result is rounded once.
  static std::vector<Value> Widen(GraphBuilder& builder, Node node) {
    const DType narrow = builder.graph().ElementType(node);
    if (!kHalfTypes.Has(narrow) || node.op->aliases_input || node.op->inputs[0].shape_only ||
        !node.op->types.Has(kFloat32) ||
        Registry::Default().FindKernel(*node.op, DeviceKind::kCpu, narrow) != nullptr) {
      return {};
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue || !node.op->input(i).types.empty()) continue;
      node.inputs[i] = Apply("Cast", {builder[node.inputs[i]]}, {{"to", kFloat32}}).id();
    }
    std::vector<Value> outputs = builder.Add(node);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.op->outputs[i].dtype == kNoType && outputs[i].dtype() == kFloat32) {
        outputs[i] = Apply("Cast", {outputs[i]}, {{"to", narrow}});
      }
    }
    return outputs;
  }

  static bool ShapesAreKnown(const Node& node, const std::vector<Value>& inputs,
                             const std::vector<ValueInfo>& outputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) continue;
      const ValueInfo& input = inputs[i].info();
      if (!input.type.shape() || (node.op->input(i).by_value && !input.constant.defined()))
        return false;
    }
    return std::ranges::all_of(outputs,
                               [](const ValueInfo& v) { return v.type.shape().has_value(); });
  }

  std::vector<Value> TryFold(GraphBuilder& builder, const Node& node,
                             const std::vector<ValueInfo>& outputs) const {
    int64_t growth = 0;
    for (const Value& input : builder[node.inputs]) {
      if (!input) continue;
      if (!input.info().constant.defined()) return {};
      growth -= input.info().constant.size();
    }
    for (const ValueInfo& output : outputs) growth += Product(*output.type.shape());
    const bool needed =
        std::ranges::any_of(node.outputs, [&](ValueId id) { return behind_shapes_[id]; });
    if (outputs.empty() || (growth > kMaxFoldedGrowth && !needed)) return {};

    const auto tensors = Fold(builder.graph(), node, outputs);
    if (!tensors.ok()) {
      // Otherwise the node stays, and the run reports the failure.
      return needed ? std::vector<Value>(outputs.size(), builder.Fail(tensors.status()))
                    : std::vector<Value>();
    }
    std::vector<Value> constants;
    for (const Tensor& tensor : *tensors) constants.push_back(builder.Constant(tensor));
    return constants;
  }

  std::vector<bool> behind_shapes_;
  DeviceKind device_;
  const ControlFlowRewriter& control_;
  absl::flat_hash_map<std::pair<const OpDef*, std::vector<ValueId>>, std::vector<size_t>> emitted_;
  bool needs_another_ = false;
};

}  // namespace

absl::StatusOr<Graph> Simplify(const Graph& graph, DeviceKind device,
                               const ControlFlowRewriter& control,
                               std::span<const ValueInfo> inputs) {
  // No chain of lowerings is nearly this long, unless an embedder's rules form a cycle.
  constexpr int kMaxSweeps = 1000;
  Graph result;
  for (int i = 0; i < kMaxSweeps; ++i) {
    const Graph& current = i == 0 ? graph : result;
    Sweep sweep(current, device, control);
    COFACTOR_ASSIGN_OR_RETURN(result, Rewrite(current, std::exchange(inputs, {}), sweep));
    if (!sweep.needs_another()) return WithoutDeadNodes(std::move(result));
  }
  return absl::InternalError("the lowering rules never come to an end");
}

}  // namespace cofactor
