// What loops and branches have in common as work on items: see control.h.
#pragma once

#include "cofactor/ops/fusion/partition/body.h"

namespace cofactor::fusion {

// Puts together the SplitNode of a loop or a branch.
class ControlWork {
 public:
  ControlWork(const Graph& graph, const Node& node, const Surroundings& around);

  // Makes a share of an input an operand, if the region can hold it.
  void Read(size_t input, Share share, std::optional<Rows> rows = {});
  // The same for each share that a body reads, of the inputs [begin, end). They are its last.
  void ReadCaptures(const Body& body, const Graph& subgraph, size_t begin, size_t end);
  // Declares the next output.
  void Write(Share share, int64_t size, std::optional<Rows> rows = {});

  // `record` gets the Shares of each input.
  using Recording = std::function<std::vector<ScalarIds>(std::vector<Shares> inputs)>;
  absl::StatusOr<SplitNode> Finish(int64_t cost, Recording record) &&;

  // The share in which each item has a value of one element.
  Share common() const { return around.items == 1 ? kOwn : kWhole; }

  const Graph& graph;
  const Node& node;
  const Surroundings& around;
  std::string obstacle;  // as that of a Body

 private:
  SplitNode split_;
  bool fits_ = true;
};

// The one number of a condition or a count.
ScalarId OnlyNumber(const ScalarIds& ids);

absl::StatusOr<SplitNode> SplitBranch(ControlWork& work);
absl::StatusOr<SplitNode> SplitLoop(ControlWork& work, bool is_nested);

}  // namespace cofactor::fusion
