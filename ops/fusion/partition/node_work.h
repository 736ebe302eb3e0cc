// A node as fusion sees it: the same work at each position of some leading axes, on one block of
// each operand. An elementwise node has blocks of one element, and a factorisation whole matrices.
#pragma once

#include "cofactor/ops/fusion/ir/item_program.h"
#include "cofactor/runtime/graph/op_def.h"

namespace cofactor::fusion {

using Blocks = std::vector<std::span<const ScalarId>>;

struct NodeForm {
  struct Operand {
    ValueId value;
    Shape outer;         // its sizes along the node's outer axes: the same, or 1
    int64_t stride = 1;  // as in ItemMap
  };

  Shape outer;
  std::vector<Operand> operands;
  int64_t cost = 1;            // about the instructions for one block
  bool fills_vectors = false;  // whether its own CPU kernel does, and so beats an interpreter
  bool is_flat = false;        // elementwise on reals, with nothing to broadcast but scalars
  // Records the work on one block of each operand, and appends that of each output.
  std::function<void(const Blocks& in, std::vector<ScalarIds>& out)> record;
};

// Each gives none for a node that is not of its kind, or that cannot be fused. All shapes are
// known.
std::optional<NodeForm> ElementwiseForm(const Graph& graph, const Node& node);
std::optional<NodeForm> MovementForm(const Graph& graph, const Node& node);
std::optional<NodeForm> ReductionForm(const Graph& graph, const Node& node);
std::optional<NodeForm> ProductForm(const Graph& graph, const Node& node);
std::optional<NodeForm> FactorisationForm(const Graph& graph, const Node& node);

// The same for nodes that read the columns of a matrix, which are then the last outer axis.
std::optional<NodeForm> TransposeByColumns(const Graph& graph, const Node& node);
std::optional<NodeForm> ReductionByColumns(const Graph& graph, const Node& node);
std::optional<NodeForm> ProductByColumns(const Graph& graph, const Node& node);

// The `count` axes of a Slice or Pad.
std::vector<int> ListedAxes(const Graph& graph, const Node& node, size_t count);
// For a node that moves data, the number of leading axes along which nothing moves.
std::optional<int> StillAxes(const Graph& graph, const Node& node);

inline Shape KnownShapeOf(const Graph& graph, ValueId id) { return *graph[id].type.shape(); }
// An alias that keeps its real numbers, unlike a BitCast.
inline bool KeepsNumbers(const Graph& graph, const Node& node) {
  return node.op->aliases_input && RealTypeOf(graph[node.inputs[0]].type.dtype) ==
                                       RealTypeOf(graph[node.outputs[0]].type.dtype);
}

inline int PartsIn(DType dtype) { return kComplexTypes.Has(dtype) ? 2 : 1; }

// With leading sizes of 1, as broadcasting has them.
inline Shape WithRank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

// Where an array of `shape` has the element that it broadcasts to `offset` in one of `wide`.
inline int64_t BroadcastOffset(int64_t offset, const Shape& wide, const Shape& shape) {
  int64_t found = 0;
  int64_t stride = 1;
  for (size_t axis = wide.size(); axis-- > 0; offset /= wide[axis], stride *= shape[axis])
    found += offset % wide[axis] % shape[axis] * stride;
  return found;
}

// The elements of a constant integer input; none if it is left out.
inline Shape ConstantInts(const Graph& graph, ValueId id) {
  if (id == kNoValue) return {};
  const Tensor wide = *graph[id].constant.As(kInt64);
  return {wide.values<int64_t>().begin(), wide.values<int64_t>().end()};
}

}  // namespace cofactor::fusion
