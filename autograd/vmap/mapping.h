// Vmap builds the nodes of a graph for one item again, for a batch. A value either has the items
// along a new first axis, or is shared by them and stays as it is.
#pragma once

#include "cofactor/autograd/passes.h"

namespace cofactor::vmap {

struct Mapped {
  Value value;  // empty for an input that is left out
  bool is_batched = false;
};

using MappedValues = std::vector<Mapped>;

struct Batch {
  // With the items along its first axis, whether it had them or not.
  Value Of(Mapped x) const;

  Value size;  // an int64 vector of one element
  // Inside a branch or a loop, which items are there by right; empty if all are. The others work on
  // copies of one that is.
  Value active = {};
};

// Gives a batched x axes of size 1 after the first, until an item has this rank.
Value WithItemRank(Value x, int rank);

// One node, with its types for one item and its inputs for the batch.
struct Context {
  const Node& node() const { return item.node(); }
  GraphBuilder& builder() const { return batch.size.builder(); }
  Value operator[](size_t i) const { return inputs[i].value; }
  Value Batched(size_t i) const { return batch.Of(inputs[i]); }
  Values InputValues() const;
  // Whether only the first input is batched.
  bool OnlyFirstVaries() const;

  // The same operator on other inputs, with some attributes changed. Its outputs are batched.
  MappedValues Apply(const Values& others, const Attributes& changed = {}) const;

  const Batch& batch;
  NodeView item;
  MappedValues inputs;
  std::vector<bool> used;  // for each output
};

// The outputs of a node; none if it has to take the items one by one. The ranks are known.
MappedValues MapNode(const Context& context);
MappedValues MapControlFlow(const Context& context);

// Whether the items could get results of different shapes from a branch or a loop.
bool MayBeRagged(const Context& control);

// Whether each size is known or named, and so is the same for all items.
bool HasFixedShape(const TensorType& type);

MappedValues MapGraph(const Batch& batch, const Graph& graph, const MappedValues& inputs);

// The same for the nodes from `first_node` on of a graph that continues the builder's, with which
// it has the first `common_values` in common.
MappedValues MapContinuation(const Batch& batch, const Graph& graph, size_t first_node,
                             size_t common_values, const std::map<ValueId, Mapped>& given);

}  // namespace cofactor::vmap
