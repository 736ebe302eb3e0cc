// A graph in SSA form. Make one with GraphBuilder, which keeps it well-typed and in order.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "cofactor/runtime/tensor/tensor.h"

namespace cofactor {

struct Graph;
struct OpDef;

// An index into Graph::values.
using ValueId = int;
// Stands for an optional input that is left out.
inline constexpr ValueId kNoValue = -1;

using Ints = std::vector<int64_t>;
// A subgraph sees nothing of its parent: what it captures are its last inputs. Its node's last
// inputs are the captures of all its subgraphs, in the order of their names.
using Subgraph = std::shared_ptr<const Graph>;
using Attribute =
    std::variant<int64_t, double, std::string, Ints, std::vector<double>, Tensor, Subgraph>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

// Tensors and subgraphs count as equal only if they are the same object.
bool SameAttribute(const Attribute& a, const Attribute& b);

// What is known of a value before a run.
struct ValueInfo {
  std::string name;  // a label; may be empty
  TensorType type;
  Tensor constant;               // defined if the value is a constant; on the CPU
  std::optional<Dims> elements;  // of a short integer scalar or vector, such as a shape
  int producer = -1;             // an index into Graph::nodes
  bool is_weight = false;        // a constant that training may change
};

struct Node {
  // Attributes by name. GraphBuilder has checked their types and filled in the defaults.
  template <class T>
  const T& Get(std::string_view attribute) const {
    return std::get<T>(attributes.find(attribute)->second);
  }
  int64_t Int(std::string_view attribute) const { return Get<int64_t>(attribute); }
  bool Flag(std::string_view attribute) const { return Int(attribute) != 0; }

  // The operator as the user wrote it, and that with the name: `Inverse "s_inv"`. For messages.
  const std::string& Operator() const;
  std::string Describe() const { return Operator() + " \"" + name + "\""; }

  // Whether it is a node of one of these operators, or has one in a subgraph.
  bool Contains(std::initializer_list<std::string_view> ops) const;

  // In the order of their names.
  std::vector<std::pair<std::string, Subgraph>> Subgraphs() const;
  // The number of inputs that are no captures, and the positions [begin, end) of one subgraph's
  // captures.
  size_t NumOwnInputs() const;
  std::pair<size_t, size_t> CaptureRange(std::string_view attribute) const;

  const OpDef* op = nullptr;
  std::vector<ValueId> inputs;
  Attributes attributes;
  // Whether a failed matrix or condition fails the run. Such a node is run even if its outputs are
  // unused.
  bool check = false;
  // Whether it works on tangents or cotangents. A constant zero among those is no term at all, so a
  // fused region drops it even where it meets NaN.
  bool is_derivative = false;
  std::string name;
  std::string origin;            // the operator that this node was made from, if not `op`
  std::vector<ValueId> outputs;  // one for each that `op` has; unused optional ones cost nothing
};

struct GraphInput {
  ValueId value;
  Tensor default_value;  // defined if the input may be left out
};

struct GraphOutput {
  std::string name;
  ValueId value;
  // For state: the name of the input that has this value in a session's next run. That input has a
  // default, which it starts from.
  std::string updates = {};
};

struct Graph {
  const ValueInfo& operator[](ValueId id) const { return values[id]; }

  // The input, output or other value with this name, looked for in that order.
  absl::StatusOr<ValueId> Find(std::string_view label) const;
  // The position of an input. The error lists those that there are.
  absl::StatusOr<int> FindInput(std::string_view label) const;

  // The type "T" of a node: that of its first input without a type of its own.
  DType ElementType(const Node& node) const;

  // Which values the outputs depend on, or nodes that must run for their checks.
  std::vector<bool> UsedValues() const;

  std::string name;
  std::vector<ValueInfo> values;
  std::vector<Node> nodes;  // each after those that it reads
  std::vector<GraphInput> inputs;
  std::vector<GraphOutput> outputs;
  size_t num_captures = 0;  // of a subgraph
};

// The graph with its state as ordinary inputs and outputs, which come last, in the same order.
Graph WithoutState(Graph graph);

// Whether a node has to run, given Graph::UsedValues().
bool IsLive(const Node& node, const std::vector<bool>& used);

}  // namespace cofactor
