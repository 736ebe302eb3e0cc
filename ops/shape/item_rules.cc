// Nodes that only move elements. Their own kernels, run on the ids of one block, say where each
// goes.
#include "cofactor/ops/fusion/partition/node_work.h"
#include "cofactor/ops/shape/geometry.h"
#include "cofactor/runtime/graph/builder.h"
#include "cofactor/runtime/graph/fold.h"

namespace cofactor::fusion {
namespace {

// For each element of an output block, which element of the operands' blocks it is, counting from
// 1; or 0 for the zero of a Pad. None if the node would fail.
std::optional<Tensor> FindSources(const Graph& graph, Node node, int still) {
  GraphBuilder builder;
  int next = 1;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    ValueId& input = node.inputs[i];
    if (input == kNoValue) continue;
    absl::StatusOr<Tensor> tensor = graph[input].constant;
    if (node.op->input(i).types.empty()) {
      Shape block = KnownShapeOf(graph, input);
      std::fill_n(block.begin(), std::min<size_t>(still, block.size()), 1);
      tensor = Tensor::Allocate(kInt32, block);
      for (int& element : tensor.ok() ? tensor->values<int>() : std::span<int>()) element = next++;
    }
    input = builder.Constant(tensor).id();
  }
  const ValueInfo output = builder.Add(node)[0].info();
  if (!builder.status().ok()) return {};
  const auto folded = Fold(builder.graph(), builder.graph().nodes[0], {output});
  return folded.ok() ? std::optional(folded->front()) : std::nullopt;
}

}  // namespace

std::vector<int> ListedAxes(const Graph& graph, const Node& node, size_t count) {
  const ValueId axes = node.inputs[3];
  return *AxesOrFirst(axes == kNoValue ? std::nullopt : std::optional(ConstantInts(graph, axes)),
                      count, static_cast<int>(KnownShapeOf(graph, node.inputs[0]).size()));
}

std::optional<int> StillAxes(const Graph& graph, const Node& node) {
  const std::string& op = node.op->name;
  const Shape shape = KnownShapeOf(graph, node.inputs[0]);
  const auto rank = static_cast<int>(shape.size());
  int still = rank;
  if (op == "Concat" || (op == "Gather" && graph[node.inputs[1]].constant.defined())) {
    still = *NormalizeAxis(node.Int("axis"), rank);
  } else if (op == "Transpose") {
    const std::vector<int> permutation = *PermutationOf(node, rank);
    for (still = 0; still < rank && permutation[still] == still;) ++still;
  } else if (op == "Slice") {
    for (const int axis : ListedAxes(graph, node, ConstantInts(graph, node.inputs[1]).size()))
      still = std::min(still, axis);
  } else if (op == "Pad") {
    const Shape pads = ConstantInts(graph, node.inputs[1]);
    const std::vector<int> axes = ListedAxes(graph, node, pads.size() / 2);
    for (size_t i = 0; i < axes.size(); ++i) {
      if (pads[i] != 0 || pads[i + axes.size()] != 0) still = std::min(still, axes[i]);
    }
  } else {
    return {};
  }
  return still;
}

std::optional<NodeForm> MovementForm(const Graph& graph, const Node& node) {
  constexpr int64_t kMaxBlock = 1 << 14;
  const std::optional<int> still = StillAxes(graph, node);
  if (!still) return {};
  const Shape shape = KnownShapeOf(graph, node.outputs[0]);
  NodeForm form{.outer = {shape.begin(), shape.begin() + *still},
                .cost = Product(std::span(shape).subspan(*still))};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNoValue || !node.op->input(i).types.empty()) continue;
    const Shape own = KnownShapeOf(graph, node.inputs[i]);
    const bool is_padding = node.op->name == "Pad" && i > 0;
    form.operands.push_back({node.inputs[i], is_padding ? Shape(*still, 1) : form.outer});
    form.cost = std::max(form.cost, Product(own) / Product(form.operands.back().outer));
  }
  const DType dtype = graph.ElementType(node);
  const std::optional<Tensor> sources =
      form.cost <= kMaxBlock && dtype != kInt32 ? FindSources(graph, node, *still) : std::nullopt;
  if (!sources) return {};
  form.record = [sources, parts = PartsIn(dtype)](const Blocks& in, std::vector<ScalarIds>& out) {
    ScalarIds all(parts, Recorder::Current().Constant(0));
    for (const auto block : in) all.insert(all.end(), block.begin(), block.end());
    for (const Index source : sources->values<int>())
      out[0].insert(out[0].end(), all.begin() + source * parts, all.begin() + (source + 1) * parts);
  };
  return form;
}

std::optional<NodeForm> TransposeByColumns(const Graph& graph, const Node& node) {
  if (node.op->name != "Transpose" || !kFloatTypes.Has(graph.ElementType(node))) return {};
  const Shape shape = KnownShapeOf(graph, node.outputs[0]);
  if (shape.size() < 2 || StillAxes(graph, node) != std::ssize(shape) - 2) return {};
  const Shape outer(shape.begin(), shape.end() - 1);
  return NodeForm{.outer = outer,
                  .operands = {{node.inputs[0], outer, outer.back()}},
                  .cost = shape.back(),
                  .record = [](const Blocks& in, std::vector<ScalarIds>& out) {
                    out[0].insert(out[0].end(), in[0].begin(), in[0].end());
                  }};
}

}  // namespace cofactor::fusion
