// An operator's batch rule says which axes of a node are its batch: the leading axes along which it
// does the same work on independent items. Fusion learns of the batch in no other way.
#pragma once

#include <functional>

#include "cofactor/runtime/graph/graph.h"

namespace cofactor {

// A node with its operands. All shapes are known, and by-value inputs are constants.
class NodeView {
 public:
  NodeView(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  const Node& node() const { return node_; }
  DType dtype() const { return graph_.ElementType(node_); }
  size_t num_inputs() const { return node_.inputs.size(); }
  bool has(size_t i) const { return i < num_inputs() && node_.inputs[i] != kNoValue; }
  const ValueInfo& input(size_t i) const { return graph_[node_.inputs[i]]; }
  const ValueInfo& output(size_t i = 0) const { return graph_[node_.outputs[i]]; }
  Shape shape(size_t i) const { return *input(i).type.shape(); }
  Shape output_shape(size_t i = 0) const { return *output(i).type.shape(); }
  int rank(size_t i) const { return static_cast<int>(input(i).type.dims->size()); }
  // The elements of a constant integer input; none if it is left out.
  Shape ints(size_t i) const;
  // The attribute "axis", counted from the front of the first input.
  int axis() const { return *NormalizeAxis(node_.Int("axis"), rank(0)); }

 private:
  const Graph& graph_;
  const Node& node_;
};

// Where the nodes of a graph disagree on the batch, that of the highest kind here prevails.
enum class MatrixWork { kNone, kProduct, kFactorisation };

// How many trailing axes belong to one item, as in the signature of a NumPy gufunc: `Solve`, which
// is (n,n),(n,k)->(n,k), has {{2, 2}, 2}. The axes before them are the batch. Those of the inputs
// broadcast to those of the first output, and all outputs have the same.
struct ItemRanks {
  // For an input that every item reads all of.
  static constexpr int kWhole = INT32_MAX;

  std::vector<int> inputs;  // the last entry stands for all later inputs
  int output;               // the first
  MatrixWork work = MatrixWork::kNone;
};

// None if the node has no batch.
using BatchRule = std::function<std::optional<ItemRanks>(const NodeView&)>;

// The batch rule of an elementwise operator.
ItemRanks EachElement(const NodeView& view);

// The batch is the first `axes` axes of the output and of the first `inputs` inputs. Any other
// input is read whole.
ItemRanks LeadingAxes(const NodeView& view, int axes, size_t inputs = 1);

}  // namespace cofactor
