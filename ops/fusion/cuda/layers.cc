#include "cofactor/ops/fusion/cuda/layers.h"

#include "cofactor/ops/fusion/partition/node_work.h"
#include "cofactor/ops/nn/cuda/layer_kernel.h"

namespace cofactor::fusion {
namespace {

class LayerJoiner {
 public:
  explicit LayerJoiner(FusedGraph fused)
      : fused_(std::move(fused)),
        nodes_(fused_.graph.nodes),
        readers_(fused_.graph.values.size()),
        absorbed_(nodes_.size()) {
    for (int n = 0; n < std::ssize(nodes_); ++n) {
      for (const ValueId input : nodes_[n].inputs) {
        if (input != kNoValue) readers_[input].push_back(n);
      }
    }
    for (const GraphOutput& output : fused_.graph.outputs)
      readers_[output.value].push_back(kNoNode);
  }

  absl::StatusOr<FusedGraph> Run() && {
    for (int n = 0; n < std::ssize(nodes_); ++n) {
      if (Is(n, "DirectConv")) COFACTOR_RETURN_IF_ERROR(Join(n));
    }
    FusedGraph joined{std::move(fused_.graph)};
    for (size_t n = 0; Node& node : std::exchange(joined.graph.nodes, {})) {
      const int position = absorbed_[n] ? kNoNode : static_cast<int>(joined.graph.nodes.size());
      for (const ValueId output : node.outputs) joined.graph.values[output].producer = position;
      if (fused_.kernels.contains(n)) joined.kernels[position] = std::move(fused_.kernels[n]);
      if (!absorbed_[n++]) joined.graph.nodes.push_back(std::move(node));
    }
    return joined;
  }

 private:
  static constexpr int kNoNode = -1;

  bool Is(int n, std::string_view op) const { return n != kNoNode && nodes_[n].op->name == op; }
  Shape ShapeOf(ValueId id) const { return KnownShapeOf(fused_.graph, id); }
  int OnlyReaderOf(ValueId id) const {
    return readers_[id].size() == 1 ? readers_[id][0] : kNoNode;
  }

  // The layer takes the place of its last node.
  absl::Status Join(int convolution) {
    const Node own = nodes_[convolution];
    Node node{.op = &FusedOp(), .inputs = own.inputs, .name = own.name, .origin = own.Operator()};
    cuda::LayerForm form;
    if (const int pad = fused_.graph[own.inputs[0]].producer;
        Is(pad, "Pad") && OnlyReaderOf(own.inputs[0]) == convolution &&
        cuda::Margins::CanHave(own.Get<Ints>("window"))) {
      form.zeros_before = ZerosBefore(nodes_[pad]);
      absorbed_[pad] = !form.zeros_before.empty();
      if (absorbed_[pad]) node.inputs[0] = nodes_[pad].inputs[0];
    }
    int last = convolution;
    const auto next = [&] { return OnlyReaderOf(nodes_[last].outputs[0]); };
    const auto advance = [&] { absorbed_[std::exchange(last, next())] = true; };
    if (Is(next(), "Reshape")) advance();
    if (Is(next(), "Add") && AddsBias(nodes_[next()], nodes_[last].outputs[0], own)) {
      advance();
      node.inputs.push_back(nodes_[last].inputs[1]);
      form.has_bias = true;
    }
    form.has_relu = Is(next(), "Relu");
    if (form.has_relu) advance();

    node.outputs = nodes_[last].outputs;
    COFACTOR_ASSIGN_OR_RETURN(
        fused_.kernels[last],
        cuda::LayerKernel(own, fused_.graph.ElementType(own), ShapeOf(node.inputs[0]),
                          ShapeOf(node.inputs[1]), form));
    nodes_[last] = std::move(node);
    return absl::OkStatus();
  }

  // For each spatial axis. None unless the node only adds zeros, and only to those axes.
  Shape ZerosBefore(const Node& pad) const {
    if (pad.inputs[2] != kNoValue) {
      const Tensor& fill = fused_.graph[pad.inputs[2]].constant;
      if (!fill.defined() || fill.As(kFloat64)->values<double>()[0] != 0) return {};
    }
    const Shape x = ShapeOf(pad.inputs[0]);
    const Shape pads = ConstantInts(fused_.graph, pad.inputs[1]);
    if (std::ranges::min(pads) < 0 || Product(x) == 0 || StillAxes(fused_.graph, pad) < 2)
      return {};
    const std::vector<int> axes = ListedAxes(fused_.graph, pad, pads.size() / 2);
    Shape before(x.size() - 2, 0);
    for (size_t i = 0; i < axes.size(); ++i) {
      if (axes[i] >= 2) before[axes[i] - 2] = pads[i];
    }
    return before;
  }

  // Whether it adds one number for each output channel to y.
  bool AddsBias(const Node& add, ValueId y, const Node& convolution) const {
    const Shape shape = ShapeOf(y);
    const Shape w = ShapeOf(convolution.inputs[1]);
    if (add.inputs[0] != y || shape.size() < 2 || shape[1] != w[0] * w[1] ||
        shape[0] != ShapeOf(convolution.inputs[0])[0])
      return false;
    Shape column(shape.size() - 1, 1);
    column[0] = shape[1];
    return ShapeOf(add.inputs[1]) == column;
  }

  FusedGraph fused_;
  std::vector<Node>& nodes_;
  std::vector<std::vector<int>> readers_;  // an output of the graph counts as kNoNode
  std::vector<bool> absorbed_;
};

}  // namespace

absl::StatusOr<FusedGraph> JoinIntoLayers(FusedGraph fused) {
  const auto convolves = [](const Node& node) { return node.op->name == "DirectConv"; };
  if (std::ranges::none_of(fused.graph.nodes, convolves)) return fused;
  return LayerJoiner(std::move(fused)).Run();
}

}  // namespace cofactor::fusion
