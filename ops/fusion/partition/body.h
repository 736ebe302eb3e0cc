// The body of a loop or a branch, as part of the program of one item.
#pragma once

#include "cofactor/ops/fusion/partition/split.h"

namespace cofactor::fusion {

// What an item has of a value: its own block, or the whole, which is then the same for all items.
// Where there is one item, everything is its own.
enum Share { kOwn, kWhole };

// The numbers of a value by Share. They are empty where the item cannot have them.
using Shares = std::array<ScalarIds, 2>;

// The region that a body is recorded into.
struct Surroundings {
  // A value is an item's own if its first axes are the batch.
  Share ShareOf(const TensorType& type) const;
  int64_t SizeOf(const TensorType& type, Share share) const;
  // Whether the region has numbers for elements of this type.
  bool CanHold(DType dtype) const;

  int64_t items;
  DType precision;
  const CostModel& costs;
};

// Each node is split so as to give the share of its results that its readers need. Where it cannot
// be, as when it sums over the batch, its results are unknown. That does no harm if it turns out
// that nothing needs them.
class Body {
 public:
  // `outputs` has the share that is wanted of each, if any. The graph is simplified, with known
  // shapes.
  Body(Subgraph graph, std::vector<std::optional<Share>> outputs, const Surroundings& around);

  bool Reads(size_t input, Share share) const {
    return wanted_[graph_->inputs[input].value][share];
  }
  int64_t cost() const { return cost_; }

  // The numbers of the outputs. An input that is read must have its size, or be empty.
  std::vector<ScalarIds> Record(const std::vector<Shares>& inputs) const;

  // Why some node's results are unknown, for a message; empty if none are.
  const std::string& obstacle() const { return obstacle_; }

 private:
  struct Step {
    const Node* node;
    Share share;                     // of the results, unless the split says otherwise
    std::optional<SplitNode> split;  // none for an alias, or for a check that cannot be made
  };

  absl::StatusOr<SplitNode> Split(const Node& node, Share share) const;
  bool AddStep(const Node& node, Share share);
  Share ShareOfOperand(const Step& step, size_t operand) const;

  Subgraph graph_;
  std::vector<std::optional<Share>> outputs_;
  int64_t items_;
  DType precision_;
  CostModel costs_;
  std::vector<std::array<bool, 2>> wanted_;  // for each value, by Share
  std::vector<Step> steps_;                  // the last first
  int64_t cost_ = 0;
  std::string obstacle_;
};

}  // namespace cofactor::fusion
