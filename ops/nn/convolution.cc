#include "cofactor/ops/nn/convolution.h"

#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/ops/shape/windows.h"

namespace cofactor {
namespace {

// From X [batch, channels, D...] and W [groups, m, taps] to [batch, groups, m, positions].
absl::Status DirectConvRule(ShapeContext& context) {
  const Dims& w = context.dims(1);
  const Ints& positions = context.node().Get<Ints>("positions");
  return context.SetDims({context.dims(0)[0], w[0], w[1], Dim(Product(positions))});
}

std::vector<Value> AsProductWithWindows(const Replacement& r) {
  const Value w = r.inputs[1];
  const Ints& window = r.node.Get<Ints>("window");
  const Value windows = Windows(r.inputs[0], r.builder.Vector(window),
                                {Ints(window.size(), 1), r.node.Get<Ints>("dilations")});
  Shape columns = *r.outputs[0].type.shape();
  columns[2] = w.shape()[2];
  return {MatMul(w, Reshape(windows, columns))};
}

// Null unless the value comes from that operator.
const Node* ProducerOf(Value value, std::string_view op) {
  const int producer = value.info().producer;
  const Node* const node = producer < 0 ? nullptr : &value.builder().graph().nodes[producer];
  return node != nullptr && node->op->name == op ? node : nullptr;
}

}  // namespace

std::vector<Value> AbsorbWindows(const Replacement& product) {
  constexpr int64_t kMaxOutputChannels = 64;
  constexpr int64_t kMinPositions = 16;  // a vector's worth
  const Node* const reshape = ProducerOf(product.inputs[1], "Reshape");
  const Node* const sliding =
      reshape == nullptr ? nullptr : ProducerOf(product.builder[reshape->inputs[0]], "Windows");
  if (sliding == nullptr || !kFloatTypes.Has(product.inputs[0].dtype())) return {};
  const WindowSteps steps = WindowSteps::Of(*sliding);
  const Value x = product.builder[sliding->inputs[0]];
  const std::optional<Shape> windows = product.builder[sliding->outputs[0]].info().type.shape();
  const Shape w = product.inputs[0].shape();
  const int64_t count = std::ssize(steps.strides);
  if (!windows || x.rank() != 2 + count || w.size() != 3 || std::ranges::max(steps.strides) > 1)
    return {};
  const Ints window(windows->begin() + 2, windows->end() - count);
  const Ints positions(windows->end() - count, windows->end());
  const Shape columns = {windows->front(), w[0], w[2], Product(positions)};
  if (product.inputs[1].shape() != columns || w[2] % Product(window) != 0) return {};
  // The CPU's vectors also cover the margins, and a GPU needs many positions for a long sum,
  // and offsets of 32 bits within an image.
  const bool pays = Product(columns) > 0 && w[1] <= kMaxOutputChannels &&
                    columns[3] >= kMinPositions && Product(x.shape()) / columns[0] <= INT32_MAX &&
                    Product(x.shape()) <= 2 * columns[0] * (*windows)[1] * columns[3] &&
                    (w[2] <= 256 || Product(columns) / w[2] >= 16384);
  if (!pays) return {};
  return {Apply("DirectConv", {x, product.inputs[0]},
                {{"window", window}, {"positions", positions}, {"dilations", steps.dilations}})};
}

void DefineDirectConv(Registry& registry) {
  Define(registry,
         {.name = "DirectConv",
          .domain = std::string(kInternalDomain),
          .types = kFloatTypes,
          .inputs = {{"X"}, {"W"}},
          .attributes = {{"window", Ints()}, {"positions", Ints()}, {"dilations", Ints()}},
          .shape_rule = DirectConvRule,
          .export_as = AsProductWithWindows});
}

}  // namespace cofactor
