// An operator's batch rule says which axes of a node are its batch: the leading axes along which it
// does the same work on independent items. Fusion learns of the batch in no other way, and
// `Vmap` adds to it.
#pragma once

#include <functional>

#include "cofactor/runtime/graph/graph.h"

namespace cofactor {

// A node with its operands. All ranks are known, and by-value inputs are constants. All sizes are
// known too, but when a transform asks a batch rule: a size that is still open is then -1.
class NodeView {
 public:
  NodeView(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  const Node& node() const { return node_; }
  DType dtype() const { return graph_.ElementType(node_); }
  size_t num_inputs() const { return node_.inputs.size(); }
  bool has(size_t i) const { return i < num_inputs() && node_.inputs[i] != kNoValue; }
  const ValueInfo& input(size_t i) const { return graph_[node_.inputs[i]]; }
  const ValueInfo& output(size_t i = 0) const { return graph_[node_.outputs[i]]; }
  Shape shape(size_t i) const { return SizesOf(input(i)); }
  Shape output_shape(size_t i = 0) const { return SizesOf(output(i)); }
  int rank(size_t i) const { return static_cast<int>(input(i).type.dims->size()); }
  int output_rank(size_t i = 0) const { return static_cast<int>(output(i).type.dims->size()); }
  // The elements of a constant integer input; none if it is left out.
  Shape ints(size_t i) const;
  // The attribute "axis", counted from the front of the first input.
  int axis() const { return *NormalizeAxis(node_.Int("axis"), rank(0)); }

 private:
  static Shape SizesOf(const ValueInfo& value);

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

  int input(size_t i) const { return inputs[std::min(i, inputs.size() - 1)]; }

  std::vector<int> inputs;  // the last entry stands for all later inputs
  int output;               // the first
  MatrixWork work = MatrixWork::kNone;
  // Whether the operator is a gufunc in full: it takes any number of batch axes on each input, and
  // no attribute depends on that number. `Vmap` then copies no input that the items share.
  bool broadcasts = false;
};

// Whether the node is fit to be shown to its batch rule, and the operator has one.
bool CanAskBatchRule(const NodeView& view);

// None if the node has no batch.
using BatchRule = std::function<std::optional<ItemRanks>(const NodeView&)>;

// The batch rule of an elementwise operator.
ItemRanks EachElement(const NodeView& view);

// The batch is the first `axes` axes of the output and of the first `inputs` inputs. Any other
// input is read whole.
ItemRanks LeadingAxes(const NodeView& view, int axes, size_t inputs = 1);

}  // namespace cofactor
