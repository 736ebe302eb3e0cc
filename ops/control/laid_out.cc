#include "cofactor/ops/control/laid_out.h"

#include "absl/base/no_destructor.h"
#include "cofactor/ops/shape/geometry.h"
#include "cofactor/runtime/graph/registry.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

absl::StatusOr<std::vector<TensorType>> InferLaidOutScan(const Graph& /*graph*/, const Node& node) {
  const LoopParts parts(node);
  std::vector<TensorType> types;
  for (size_t i = 0; i < parts.body.outputs.size(); ++i) {
    Dims& dims = *types.emplace_back(parts.body[parts.body.outputs[i].value].type).dims;
    if (i < parts.carried) continue;
    const int64_t axis = LayoutOfSequence(node, parts.sequences + i - parts.carried).axis;
    dims.insert(dims.begin() + axis, node.Int("count"));
  }
  return types;
}

// It is in no registry, since only fusion ever sees it.
const OpDef* LaidOutScan() {
  static constexpr ControlFlow kOnlyFused = {InferLaidOutScan};
  static const absl::NoDestructor<OpDef> op(
      OpDef{.name = "LaidOutScan",
            .inputs = {{.name = "values", .types = kAllTypes, .variadic = true}},
            .attributes =
                {{"body", Subgraph()}, {"num_scan_inputs", 0}, {"count", 0}, {"layouts", Ints()}},
            .control = &kOnlyFused});
  return op.get();
}

bool SwapsFirstTwoAxes(const NodeView& view) {
  if (view.node().op->name != "Transpose" || view.rank(0) < 2) return false;
  std::vector<int> permutation = *PermutationOf(view.node(), view.rank(0));
  std::swap(permutation[0], permutation[1]);
  return std::ranges::is_sorted(permutation);
}

// If the node is a Slice along that axis alone.
std::optional<SliceRange> SliceAlong(const NodeView& view, int64_t axis) {
  if (view.node().op->name != "Slice" || view.ints(1).size() != 1 ||
      *NormalizeAxis(view.has(3) ? view.ints(3)[0] : 0, view.rank(0)) != axis)
    return {};
  return SliceRange::Clamp(view.ints(1)[0], view.ints(2)[0], view.has(4) ? view.ints(4)[0] : 1,
                           view.shape(0)[axis]);
}

// Changes the layout of a sequence on one side of the node to that on its other side. That of an
// output can only be turned or reversed.
bool PassThrough(const NodeView& view, bool must_keep_all, SequenceLayout& layout) {
  if (Registry::Default().IsOverridden(*view.node().op, DeviceKind::kCpu, view.dtype()))
    return false;
  if (SwapsFirstTwoAxes(view)) {
    layout.axis = 1 - layout.axis;
    return true;
  }
  const std::optional<SliceRange> range = SliceAlong(view, layout.axis);
  if (!range || range->count < 2 || (must_keep_all && view.shape(0) != view.output_shape()))
    return false;
  layout.first = range->start + range->step * layout.first;
  layout.step *= range->step;
  return true;
}

class ScanLayouts {
 public:
  explicit ScanLayouts(const Graph& graph) : graph_(graph), readers_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) {
        if (input != kNoValue) readers_[input].push_back(&node);
      }
    }
    for (const GraphOutput& output : graph.outputs) readers_[output.value].push_back(nullptr);
  }

  std::vector<Value> operator()(GraphBuilder& builder, Node node) {
    if (!node.outputs.empty() && taken_over_.contains(node.outputs[0]))
      return {taken_over_[node.outputs[0]]};
    if (node.op->name != "Scan") return builder.Add(std::move(node));
    const LoopParts parts(node);
    node.attributes["count"] = builder[node.inputs[parts.carried]].shape()[0];
    Ints layouts;
    for (ValueId& sequence : std::span(node.inputs).subspan(parts.carried, parts.sequences)) {
      const Graph& graph = builder.graph();
      SequenceLayout layout;
      while (graph[sequence].producer >= 0 &&
             PassThrough({graph, graph.nodes[graph[sequence].producer]}, false, layout))
        sequence = graph.nodes[graph[sequence].producer].inputs[0];
      layouts.insert(layouts.end(), {layout.axis, layout.first, layout.step});
    }
    std::map<ValueId, size_t> stack_of;
    for (size_t i = parts.carried; i < node.outputs.size(); ++i) {
      SequenceLayout layout;
      for (ValueId stack = node.outputs[i];
           readers_[stack].size() == 1 && readers_[stack][0] != nullptr &&
           PassThrough({graph_, *readers_[stack][0]}, true, layout);)
        stack_of[stack = readers_[stack][0]->outputs[0]] = i;
      layouts.insert(layouts.end(), {layout.axis, layout.first, layout.step});
    }
    node.origin = node.Operator();
    node.op = LaidOutScan();
    node.attributes["layouts"] = std::move(layouts);
    const std::vector<Value> outputs = builder.Add(std::move(node));
    for (const auto& [value, i] : stack_of) taken_over_[value] = outputs.at(i);
    return outputs;
  }

 private:
  const Graph& graph_;
  std::vector<std::vector<const Node*>> readers_;  // null for an output
  std::map<ValueId, Value> taken_over_;            // results of nodes that a Scan does itself
};

}  // namespace

absl::StatusOr<Graph> WithLoopsLaidOut(Graph graph) {
  return TransformWithSubgraphs(std::move(graph), [](Graph own) -> absl::StatusOr<Graph> {
    const auto is_scan = [](const Node& node) { return node.op->name == "Scan"; };
    if (std::ranges::none_of(own.nodes, is_scan)) return own;
    COFACTOR_ASSIGN_OR_RETURN(own, Rewrite(own, [&](GraphBuilder& builder, Node node) {
                                return is_scan(node)
                                           ? AddScanWithSumsDeferred(builder, std::move(node))
                                           : builder.Add(std::move(node));
                              }));
    ScanLayouts layouts(own);
    COFACTOR_ASSIGN_OR_RETURN(const Graph laid_out, Rewrite(own, layouts));
    return Rebuild(laid_out);
  });
}

}  // namespace cofactor
