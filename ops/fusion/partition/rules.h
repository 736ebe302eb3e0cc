// What fusion learns from the operators' batch rules and item rules. All shapes are known.
#pragma once

#include "cofactor/ops/fusion/ir/item_program.h"
#include "cofactor/runtime/graph/op_def.h"

namespace cofactor::fusion {

// A node as fusion sees it: the same work at each position of some outer axes, on one block of each
// operand. The outer axes are the node's batch, and then the parts of an item if it has any.
struct NodeWork {
  // An input whose numbers are read as the node runs.
  struct Operand {
    size_t input;
    ValueId value;
    Shape outer;         // its sizes along the node's outer axes: the same, or 1
    int64_t stride = 1;  // as in ItemMap
  };

  Shape outer;
  std::vector<Operand> operands = {};
  DType precision;  // kNoType if the node has only bools and int32
  ItemRecording record;
  int64_t cost;  // about the instructions for one block
  MatrixWork kind;
  std::optional<GroupRoutine> routine;
  bool fills_vectors;  // as in ItemWork
  bool has_loop;
  bool drops_zeros;      // as a product, a factorisation or a derivative does
  bool is_flat = false;  // elementwise on reals, with nothing to broadcast but scalars
};

enum class Parts { kRows, kColumnsIfPossible };

// A region holds an int64 as a real number, and fails a check if it is too large. That is worth it
// only for the counters of a loop.
enum class Integers { kRefused, kTaken };

// From the node's batch and item rules. The error completes a sentence that begins with the node,
// and says why it cannot be fused.
absl::StatusOr<NodeWork> WorkOf(const Graph& graph, const Node& node, DeviceKind device,
                                Parts parts = Parts::kRows, Integers integers = Integers::kRefused);

// An alias that keeps its real numbers, unlike a BitCast.
inline bool KeepsNumbers(const Graph& graph, const Node& node) {
  return node.op->aliases_input && RealTypeOf(graph[node.inputs[0]].type.dtype) ==
                                       RealTypeOf(graph[node.outputs[0]].type.dtype);
}

inline Shape KnownShapeOf(const Graph& graph, ValueId id) { return *graph[id].type.shape(); }

struct NodeBatch {
  Shape sizes;
  std::vector<Shape> inputs;  // for each, the same sizes, with 1 where the items share it
  MatrixWork work;
};

// None if the operator has no rule, the node has no batch, or its outputs differ in theirs.
std::optional<NodeBatch> BatchOfNode(const Graph& graph, const Node& node);

// The batch that a graph's nodes should agree on, so that they can share regions.
struct MainBatch {
  explicit MainBatch(const Graph& graph);

  int64_t rows = 0;  // the first size of the largest input
  Shape sizes;       // the stack of the largest factorisation, or else product; or else only `rows`
  std::tuple<MatrixWork, int64_t, Shape> rank;  // the kind, the elements and the stack that decided
};

}  // namespace cofactor::fusion
