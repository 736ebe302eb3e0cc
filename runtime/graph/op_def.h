// The definition of an operator: its signature, its shape, batch and item rules, and how it
// reduces to others.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cofactor/runtime/graph/item_rule.h"
#include "cofactor/runtime/graph/value.h"

namespace cofactor {

inline constexpr std::string_view kLinalgDomain = "cofactor.linalg";
// Operators that no file may contain.
inline constexpr std::string_view kInternalDomain = "cofactor.internal";

// What a shape rule works on. Every input that is present has a known rank, unless it has
// `any_rank`. Before a run some sizes may be unknown, and the rule says what it can. When a run is
// planned the rule is called again with all sizes known, and all `elements` of its by-value inputs,
// and must then give all sizes.
class ShapeContext {
 public:
  ShapeContext(const Graph& graph, const Node& node, std::vector<ValueInfo>& outputs)
      : graph_(graph), node_(node), outputs_(outputs) {}

  const Node& node() const { return node_; }
  size_t num_inputs() const { return node_.inputs.size(); }
  bool has(size_t i) const { return i < num_inputs() && node_.inputs[i] != kNoValue; }
  const ValueInfo& input(size_t i) const { return graph_[node_.inputs[i]]; }
  const Dims& dims(size_t i) const { return *input(i).type.dims; }
  // The elements of a short integer input, if it is present and all are known.
  std::optional<Shape> ints(size_t i) const {
    return has(i) && input(i).elements ? KnownShape(*input(i).elements) : std::nullopt;
  }

  ValueInfo& output(size_t i) { return outputs_[i]; }
  absl::Status SetDims(Dims dims, size_t i = 0) {
    outputs_[i].type.dims = std::move(dims);
    return absl::OkStatus();
  }

 private:
  const Graph& graph_;
  const Node& node_;
  std::vector<ValueInfo>& outputs_;
};

// A node that is about to be replaced by others, built from `inputs` with the builder functions.
struct Replacement {
  GraphBuilder& builder;
  const Node& node;
  const std::vector<Value>& inputs;
  const std::vector<ValueInfo>& outputs;
  DeviceKind device = DeviceKind::kCpu;  // that is to run the node
};

// Returns a value for each output, or none to keep the node.
using ReplacementRule = std::function<std::vector<Value>(const Replacement&)>;

struct ControlFlow;

struct InputDef {
  std::string name;
  TypeSet types = {};  // empty: the operator's type T
  bool optional = false;
  bool variadic = false;  // the last input only: one or more
  bool by_value = false;  // the shape rule reads its elements; a kernel gets them from its request
  bool shape_only = false;  // its elements are never read
  bool any_rank = false;    // the shape rule is called even if its rank is unknown
};

struct OutputDef {
  std::string name;
  DType dtype = kNoType;                // kNoType: T, or what the type rule says
  bool optional = false;                // its kernel gets a null pointer if nobody reads it
  DType (*from_type)(DType) = nullptr;  // applied to T, such as RealTypeOf
};

struct OpDef {
  const InputDef& input(size_t i) const { return inputs[std::min(i, inputs.size() - 1)]; }
  const OutputDef& output(size_t i) const { return outputs[std::min(i, outputs.size() - 1)]; }

  std::string name;         // unique in the registry
  std::string domain = {};  // as in a file; empty for standard ONNX
  TypeSet types;            // what T may be
  std::vector<InputDef> inputs;
  std::vector<OutputDef> outputs = {{"Y"}};
  Attributes attributes = {};  // with their defaults, which also fix their types
  std::vector<std::string> required_attributes = {};

  std::function<absl::Status(ShapeContext&)> shape_rule;
  // With the first, the node can run on slabs of a large batch. With both, it can be fused.
  BatchRule batch_rule = {};
  ItemRule item_rule = {};
  // The type of the outputs that have none of their own, if it is not T.
  std::function<absl::StatusOr<DType>(DType, const Node&)> type_rule = {};
  // Asked once all shapes are known. An operator that always lowers needs no kernel.
  ReplacementRule lower = {};
  // The same in terms that a file may hold, which an internal operator needs. Shapes may be
  // partial.
  ReplacementRule export_as = {};

  // For an operator with subgraphs. These stand in for its types, its shape rule and its kernel.
  const ControlFlow* control = nullptr;

  bool has_check = false;      // its last output is `info`, and Node::check applies
  bool aliases_input = false;  // its output is its first input's memory; it needs no kernel
};

inline bool HasControlFlow(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& n) { return n.op->control != nullptr; });
}

}  // namespace cofactor
