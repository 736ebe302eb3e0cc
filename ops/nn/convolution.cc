#include "cofactor/ops/nn/convolution.h"

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/nn/nn.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

Attributes AttributesOf(const Convolution& how) {
  Attributes attributes = how.steps.ToAttributes();
  attributes["pads"] = how.pads;
  attributes["group"] = how.groups;
  return attributes;
}

absl::Status CheckChannels(const Dims& x, const Dims& w, const Dims& bias, int64_t groups) {
  if (groups < 1) return Invalid("group must be positive");
  if (w.size() != x.size()) return Invalid("X and W differ in rank");
  if (w[0].size && *w[0].size % groups != 0)
    return Invalid("group does not divide the first axis of W");
  if (x[1].size && (*x[1].size % groups != 0 || w[1].Contradicts(*x[1].size / groups)))
    return Invalid("X and W differ in their channels");
  if (bias.size() != 1 || bias[0].Contradicts(w[0]))
    return Invalid("B must have one element for each output channel");
  return absl::OkStatus();
}

absl::Status ConvRule(ShapeContext& context) {
  const Convolution how = Convolution::Of(context.node());
  const Dims& x = context.dims(0);
  if (x.size() < 3) return Invalid("X needs a batch, channels and a spatial axis");
  const size_t rank = x.size() - 2;
  const Dims w = context.input(1).type.dims.value_or(Dims(x.size()));
  const Dims bias = context.has(2) ? context.input(2).type.dims.value_or(Dims(1)) : Dims(1);
  COFACTOR_RETURN_IF_ERROR(CheckChannels(x, w, bias, how.groups));
  COFACTOR_RETURN_IF_ERROR(how.steps.Check(rank));
  if (how.pads.size() != 2 * rank || std::ranges::min(how.pads) < 0 ||
      std::ranges::max(how.pads) > INT32_MAX)
    return Invalid("pads must be ", 2 * rank, " numbers from 0 to ", INT32_MAX);
  Dims y = {x[0], w[0]};
  for (size_t i = 0; i < rank; ++i) {
    const std::optional<int64_t> size = x[2 + i].size;
    const Dim padded = size ? Dim(*size + how.pads[i] + how.pads[rank + i]) : Dim();
    COFACTOR_ASSIGN_OR_RETURN(y.emplace_back(), how.steps.Count(i, padded, w[2 + i]));
  }
  return context.SetDims(y);
}

Value Padded(Value x, const Ints& pads) {
  GraphBuilder& builder = x.builder();
  return Apply("Pad", {x, builder.Vector(pads), {}, builder.Vector(AxesFrom(2, x.rank()))});
}

// Its vectors run along the positions of one image, and also cover the margins between its rows.
// Where the window is one element, a matrix product does the same work.
bool SuitsCpu(const ConvolutionSizes& s) {
  constexpr int64_t kMaxChannelsOfProduct = 64;
  double covered = 1;
  for (size_t i = 0; i < s.rank(); ++i) {
    const int64_t margin = s.Reach(i) / s.how.steps.strides[i];
    covered *= static_cast<double>(s.positions[i] + (i > 0 ? margin : 0));
    if (margin > 4 * s.image[i] + s.window[i]) return false;
  }
  return covered <= 2 * static_cast<double>(Product(s.positions)) &&
         (Product(s.window) > 1 || s.m <= kMaxChannelsOfProduct);
}

// It takes no strides, needs many positions for a long sum, and has offsets of 32 bits within an
// image. With more output channels, cuBLAS makes up for a copy of the windows.
bool SuitsGpu(const ConvolutionSizes& s) {
  constexpr int64_t kMaxOutputChannels = 64;
  if (std::ranges::max(s.how.steps.strides) > 1 || s.m > kMaxOutputChannels) return false;
  double padded = 1;
  for (size_t i = 0; i < s.rank(); ++i) padded *= static_cast<double>(s.positions[i] + s.Reach(i));
  const int64_t positions = Product(s.positions);
  return padded * static_cast<double>(s.channels * s.how.groups) <= INT32_MAX &&
         (s.channels * Product(s.window) <= 256 || s.items * positions >= 16384);
}

std::vector<Value> LowerConv(const Replacement& r) {
  constexpr int64_t kMinPositions = 16;  // a vector's worth
  const Value x = r.inputs[0];
  const Value w = r.inputs[1];
  if (Registry::Default().IsOverridden(*r.node.op, r.device, x.dtype())) return {};
  const ConvolutionSizes s(r.node, x.shape(), w.shape(), *r.outputs[0].type.shape());
  const bool on_cpu = r.device == DeviceKind::kCpu;
  const bool on_gpu = r.device == DeviceKind::kCuda;
  if (Product(x.shape()) == 0 || Product(w.shape()) == 0 || Product(s.positions) < kMinPositions ||
      (on_cpu && !SuitsCpu(s)) || (on_gpu && !SuitsGpu(s))) {
    const Value y = ConvByWindows(x, w, r.inputs[2], s.how);
    return {s.has_relu ? Relu(y) : y};
  }
  if (on_cpu || (on_gpu && s.WindowFitsMask()) || std::ranges::max(s.how.pads) == 0) return {};
  return {Apply(r.node.op->name, {Padded(x, s.how.pads), w, r.inputs[2]},
                AttributesOf(Convolution{s.how.steps, Ints(2 * s.rank()), s.how.groups}))};
}

absl::StatusOr<Graph> JoinWithRelu(Graph graph, const SessionOptions& options) {
  const Registry& registry = Registry::Default();
  const OpDef* const conv = registry.FindOp("Conv");
  const OpDef* const relu = registry.FindOp("Relu");
  if (!options.fuse || std::ranges::count(graph.nodes, conv, &Node::op) == 0) return graph;
  COFACTOR_ASSIGN_OR_RETURN(const Device device, Device::Parse(options.device));
  std::vector<int> readers(graph.values.size());
  for (const GraphOutput& output : graph.outputs) ++readers[output.value];
  for (const Node& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kNoValue && !node.op->input(i).shape_only) ++readers[node.inputs[i]];
    }
  }
  return Rewrite(graph, [&](GraphBuilder& builder, Node node) {
    if (node.op != relu) return builder.Add(std::move(node));
    const ValueId y = graph.nodes[graph[node.outputs[0]].producer].inputs[0];
    const auto is_overridden = [&](const OpDef* op) {
      return registry.IsOverridden(*op, device.kind, graph[y].type.dtype);
    };
    if (graph[y].producer >= 0 && graph.nodes[graph[y].producer].op == conv && readers[y] == 1 &&
        !is_overridden(conv) && !is_overridden(relu)) {
      node = builder.graph().nodes[builder.graph()[node.inputs[0]].producer];
      node.origin = node.Operator();
      node.op = registry.FindOp("ConvRelu");
    }
    return builder.Add(std::move(node));
  });
}

}  // namespace

ConvolutionSizes::ConvolutionSizes(const Node& node, const Shape& x, const Shape& w, const Shape& y)
    : how(Convolution::Of(node)),
      items(x[0] * how.groups),
      channels(w[1]),
      m(w[0] / how.groups),
      image(x.begin() + 2, x.end()),
      window(w.begin() + 2, w.end()),
      positions(y.begin() + 2, y.end()),
      has_relu(node.op->name == "ConvRelu") {}

Value Conv(Value x, Value w, Value bias, const Convolution& how) {
  return Apply("Conv", {x, w, bias}, AttributesOf(how));
}

Value ConvByWindows(Value x, Value w, Value bias, const Convolution& how) {
  const int64_t rank = std::ssize(how.steps.strides);
  const Value batch = SizeAlong(x, 0);
  const Value m = SizeAlong(w, 0);
  const Value groups = x.builder().Vector({how.groups});
  const Value depth = ElementCount(w, 1);
  const Value windows = Windows(Padded(x, how.pads), ShapeOf(w, 2), how.steps);
  const Value product =
      MatMul(Reshape(w, Concat({groups, m / groups, depth}, 0)),
             Reshape(windows, Concat({batch, groups, depth, ElementCount(windows, -rank)}, 0)));
  const Value y = Reshape(product, Concat({batch, m, ShapeOf(windows, -rank)}, 0));
  return bias ? y + Reshape(bias, Concat({m, x.builder().Vector(Ints(rank, 1))}, 0)) : y;
}

void DefineConvolution(Registry& registry) {
  OpDef op = {.name = "Conv",
              .types = kFloatTypes,
              .inputs = {{"X"},
                         {.name = "W", .any_rank = true},
                         {.name = "B", .optional = true, .any_rank = true}},
              .attributes = AttributesOf(Convolution()),
              .shape_rule = ConvRule,
              .batch_rule = [](const NodeView& view) { return LeadingAxes(view, 1); },
              .lower = LowerConv};
  Define(registry, op);
  op.name = "ConvRelu";
  op.domain = kInternalDomain;
  Define(registry, op);
  registry.AddPass(JoinWithRelu);
}

}  // namespace cofactor
