// Where the parts of a Loop or a Scan are. Both have ONNX's signatures:
//
//   Loop(count?, condition?, carried), body(iteration, condition, carried) → (condition, results)
//   Scan(carried, sequences), body(carried, items) → results
//
// The results of a body and of its node are the carried values, and then the stacked ones.
#pragma once

#include "cofactor/runtime/graph/control_flow.h"
#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {

struct LoopParts {
  // Meaningful once the node has passed inference.
  explicit LoopParts(const Node& node)
      : body(*node.Get<Subgraph>("body")),
        is_scan(node.op->name != "Loop"),
        first_input(is_scan ? 0 : 2),
        first_result(is_scan ? 0 : 1),
        sequences(is_scan ? node.Int("num_scan_inputs") : 0),
        carried(node.NumOwnInputs() - first_input - sequences),
        stacked(body.outputs.size() - first_result - carried) {}

  const Graph& body;
  bool is_scan;
  size_t first_input;   // the first carried one, of the node and of the body
  size_t first_result;  // the same among the body's outputs
  size_t sequences;
  size_t carried;
  size_t stacked;
};

// The type of one position along the first axis.
inline TensorType ItemType(TensorType sequence) {
  if (sequence.dims && !sequence.dims->empty()) sequence.dims->erase(sequence.dims->begin());
  return sequence;
}

// What is known of a value that has one type or the other.
inline TensorType EitherOf(TensorType a, const TensorType& b) {
  if (!a.dims || !b.dims || a.dims->size() != b.dims->size()) return {a.dtype};
  for (size_t axis = 0; axis < a.dims->size(); ++axis) {
    if (!(*a.dims)[axis].SameAs((*b.dims)[axis])) (*a.dims)[axis] = Dim();
  }
  return a;
}

// How the host runs branches and loops.
absl::StatusOr<TensorList> RunIf(const ControlRun& run);
absl::StatusOr<TensorList> RunLoopOrScan(const ControlRun& run);

// As ControlFlow::specialise.
absl::StatusOr<std::vector<Value>> SpecialiseIf(GraphBuilder& builder, Node node,
                                                SubgraphSimplifier simplify);
absl::StatusOr<std::vector<Value>> SpecialiseLoopOrScan(GraphBuilder& builder, Node node,
                                                        SubgraphSimplifier simplify);

// Whether the body of a Loop gives a condition that is the constant true.
bool NeverBreaks(const Graph& body);

}  // namespace cofactor
