#include "cofactor/frontends/onnx/parts.h"

#include <numeric>

#include "absl/base/no_destructor.h"
#include "cofactor/frontends/onnx/onnx.h"
#include "cofactor/frontends/onnx/runtime_support.h"
#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

// A product by one matrix with more elements than this is a layer of a network.
constexpr int64_t kMaxSmallMatrix = 256;

enum class Role {
  kFree,   // ONNX Runtime runs it, unless it is next to a part
  kPart,   // Cofactor runs it
  kLayer,  // of a network; ONNX Runtime runs it
};

// A node is at least as deep as those that it reads, and deeper than the layers among them. So no
// path leaves the part of one depth and comes back, and nodes can run in the order of their places.
struct Place {
  auto operator<=>(const Place&) const = default;

  int depth = 0;
  Role role = Role::kFree;
};

bool IsLayer(const Graph& graph, const Node& node) {
  if (node.op->name == "MatMul") {
    const std::optional<Shape> right = graph[node.inputs[1]].type.shape();
    return right && right->size() == 2 && Product(*right) > kMaxSmallMatrix;
  }
  for (const auto& [name, body] : node.Subgraphs()) {
    if (std::ranges::any_of(body->nodes, [&](const Node& n) { return IsLayer(*body, n); }))
      return true;
  }
  return node.Contains(
      {"AveragePool", "Conv", "Gelu", "GridSample", "LayerNormalization", "MaxPool"});
}

// A bias or an activation counts as a layer, since ONNX Runtime merges it with the one before it.
Role RoleOf(const Graph& graph, const Node& node, const std::vector<Place>& earlier) {
  if (!OnnxRuntimeRuns(graph, node)) return Role::kPart;
  const auto is_of_layer = [&](ValueId id) {
    return graph[id].producer >= 0 && earlier[graph[id].producer].role == Role::kLayer;
  };
  const auto is_operand = [&](ValueId id) {
    return graph[id].constant.defined() || is_of_layer(id);
  };
  const bool ends_layer =
      node.op->control == nullptr && node.Contains({"Add", "Relu", "Sigmoid", "Tanh"}) &&
      std::ranges::all_of(node.inputs, is_operand) && std::ranges::any_of(node.inputs, is_of_layer);
  return ends_layer || IsLayer(graph, node) ? Role::kLayer : Role::kFree;
}

std::vector<Place> PlaceNodes(const Graph& graph) {
  const int count = static_cast<int>(graph.nodes.size());
  std::vector<Place> places(count);
  std::vector<std::vector<int>> neighbours(count);
  for (int n = 0; n < count; ++n) {
    places[n].role = RoleOf(graph, graph.nodes[n], places);
    for (const ValueId id : graph.nodes[n].inputs) {
      const int producer = id == kNoValue ? -1 : graph[id].producer;
      if (producer < 0) continue;
      const auto [depth, role] = places[producer];
      places[n].depth = std::max(places[n].depth, role == Role::kLayer ? depth + 1 : depth);
      neighbours[n].push_back(producer);
      neighbours[producer].push_back(n);
    }
  }
  // All but the layers wait for their first reader, which brings the work beside a network together
  // with the work behind it.
  std::vector<int> pending;
  for (int n = count - 1; n >= 0; --n) {
    int first_read = INT32_MAX;
    for (const int other : neighbours[n]) {
      if (other > n) first_read = std::min(first_read, places[other].depth);
    }
    if (first_read != INT32_MAX && places[n].role != Role::kLayer) places[n].depth = first_read;
    if (places[n].role == Role::kPart) pending.push_back(n);
  }
  // A part takes in the free nodes of its depth that it is connected with.
  while (!pending.empty()) {
    const int n = pending.back();
    pending.pop_back();
    for (const int other : neighbours[n]) {
      if (places[other] != Place{places[n].depth, Role::kFree}) continue;
      places[other] = places[n];
      pending.push_back(other);
    }
  }
  return places;
}

bool IsComplex(const TensorType& type) { return kComplexTypes.Has(type.dtype); }

// ONNX Runtime has no complex tensors, so they go from part to part as pairs on a last axis.
TensorType InPairs(TensorType type) {
  if (IsComplex(type) && type.dims) type.dims->emplace_back(2);
  return {RealTypeOf(type.dtype), std::move(type.dims)};
}

absl::StatusOr<Graph> WithPairsAtItsEnds(const Graph& part) {
  GraphBuilder builder;
  std::vector<Value> inputs;
  for (const GraphInput& input : part.inputs) {
    const ValueInfo& info = part[input.value];
    const Value x = builder.Input(info.name, InPairs(info.type));
    inputs.push_back(IsComplex(info.type) ? ViewAsComplex(x) : x);
  }
  const std::vector<Value> outputs = Inline(builder, part, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const bool is_complex = IsComplex(part[part.outputs[i].value].type);
    builder.Output(part.outputs[i].name, is_complex ? ViewAsReal(outputs[i]) : outputs[i]);
  }
  return std::move(builder).Build();
}

// One node for the nodes [begin, end). `last_read` has the position of each value's last reader.
absl::StatusOr<Node> WrapPart(const Graph& graph, size_t begin, size_t end,
                              const std::vector<size_t>& last_read) {
  static const absl::NoDestructor<OpDef> op(OpDef{.name = kPartOp,
                                                  .domain = kPartDomain,
                                                  .inputs = {{.name = "X", .variadic = true}},
                                                  .attributes = {{kPartAttribute, ""}}});
  Node node{.op = op.get(), .check = true, .name = "cofactor"};
  for (size_t n = begin; n < end; ++n) {
    std::ranges::copy_if(graph.nodes[n].outputs, std::back_inserter(node.outputs),
                         [&](ValueId id) { return last_read[id] >= end; });
  }
  // A node needs an output, also if it is there only for its checks.
  if (node.outputs.empty()) node.outputs = {graph.nodes[end - 1].outputs[0]};
  std::vector<GraphOutput> outputs;
  outputs.reserve(node.outputs.size());
  for (const ValueId id : node.outputs) outputs.push_back({absl::StrCat("part output ", id), id});
  COFACTOR_ASSIGN_OR_RETURN(const Graph part, Extract(graph, begin, end, outputs, node.inputs));
  COFACTOR_ASSIGN_OR_RETURN(node.attributes[kPartAttribute],
                            SerializeOnnx(WithPairsAtItsEnds(part)));
  return node;
}

// ONNX Runtime would compute what CustomGradient keeps for the gradient.
absl::StatusOr<Graph> WithoutGradientMarks(const Graph& graph) {
  const auto drop = [](GraphBuilder& builder, Node node) {
    const bool is_mark = node.op->name == "StopGradient" || node.op->name == "CustomGradient";
    return is_mark ? std::vector{builder[node.inputs[0]]} : builder.Add(std::move(node));
  };
  COFACTOR_ASSIGN_OR_RETURN(const Graph dropped, Rewrite(graph, drop));
  return Rebuild(dropped);
}

absl::Status CheckRealEnds(const Graph& graph) {
  const auto check = [&](std::string_view end, const std::string& name, ValueId id) {
    if (!IsComplex(graph[id].type)) return absl::OkStatus();
    return Unsupported("the ", end, " \"", name, "\" is complex, and ONNX Runtime has no complex ",
                       "tensors: pass real pairs, with ViewAsComplex and ViewAsReal in the model");
  };
  for (const GraphInput& input : graph.inputs)
    COFACTOR_RETURN_IF_ERROR(check("input", graph[input.value].name, input.value));
  for (const GraphOutput& output : graph.outputs)
    COFACTOR_RETURN_IF_ERROR(check("output", output.name, output.value));
  return absl::OkStatus();
}

// Sorts the nodes by their places, which it returns. ValueInfo::producer is then out of date.
std::vector<Place> SortByPlace(Graph& graph) {
  std::vector<Place> places = PlaceNodes(graph);
  std::vector<size_t> order(places.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t n) { return places[n]; });
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (const size_t n : order) graph.nodes.push_back(std::move(nodes[n]));
  std::ranges::sort(places);
  return places;
}

}  // namespace

absl::StatusOr<Graph> WithPartsWrapped(const Graph& graph) {
  COFACTOR_RETURN_IF_ERROR(CheckRealEnds(graph));
  COFACTOR_ASSIGN_OR_RETURN(Graph sorted, TransformWithSubgraphs(graph, WithoutGradientMarks));
  const std::vector<Place> places = SortByPlace(sorted);
  std::vector<size_t> last_read(sorted.values.size());
  for (size_t n = 0; n < places.size(); ++n) {
    for (const ValueId id : sorted.nodes[n].inputs) {
      if (id != kNoValue) last_read[id] = n;
    }
  }
  for (const GraphOutput& output : sorted.outputs) last_read[output.value] = places.size();

  std::vector<Node> nodes;
  for (size_t begin = 0, end = 0; begin < places.size(); begin = end) {
    end = std::ranges::upper_bound(places, places[begin]) - places.begin();
    if (places[begin].role == Role::kPart) {
      COFACTOR_ASSIGN_OR_RETURN(nodes.emplace_back(), WrapPart(sorted, begin, end, last_read));
    } else {
      nodes.insert(nodes.end(), sorted.nodes.begin() + begin, sorted.nodes.begin() + end);
    }
  }
  sorted.nodes = std::move(nodes);
  const std::vector<bool> used = sorted.UsedValues();
  for (size_t id = 0; id < used.size(); ++id) {
    sorted.values[id].type = InPairs(sorted.values[id].type);
    if (!used[id]) sorted.values[id].constant = {};  // the parts have their own
  }
  return sorted;
}

}  // namespace cofactor
