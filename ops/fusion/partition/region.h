// Nodes that run as one kernel, while they are being recorded.
#pragma once

#include "cofactor/ops/fusion/ir/recorder.h"
#include "cofactor/ops/fusion/partition/split.h"

namespace cofactor::fusion {

// For each result of a region, the numbers of one item: a constant, or NaN where there is none.
using KnownNumbers = absl::flat_hash_map<ValueId, std::vector<double>>;

// A value that aliases another has the same numbers in the same order, so a region knows each by
// the first in its chain of aliases, its root.
class Region {
 public:
  // With the items and the precision of `first`, which is yet to be added. Regions that share
  // `known` keep the constants in what they hand to one another, such as the zeros of a matrix.
  Region(const Graph& graph, const std::vector<ValueId>& roots, const SplitNode& first,
         KnownNumbers* known = nullptr)
      : graph_(graph),
        roots_(roots),
        known_(known),
        recorded_{.program = {first.work.precision == kNoType ? kFloat32 : first.work.precision},
                  .items = first.items,
                  .nodes = 0,
                  .unfused_traffic = 0,
                  .is_flat = true},
        recorder_(recorded_.program) {}

  size_t instructions() const { return recorded_.program.code.size(); }
  const std::vector<int>& nodes() const { return nodes_; }

  // Why a node cannot join, as the end of a sentence that begins with the node. Empty if it can.
  std::string_view Objection(const SplitNode& split) const;
  // Fails if the node's item rule gives results of the wrong size.
  absl::Status Add(int position, const SplitNode& split);

  // Stores the results of its nodes that are wanted outside, and checks the program.
  absl::StatusOr<RecordedRegion> Finish(absl::FunctionRef<bool(ValueId)> is_wanted) &&;

 private:
  struct Result {
    Argument argument;
    ScalarIds ids;
    size_t loop;  // that gives its rows, if it has any
  };

  ScalarIds Load(const Argument& argument);
  const ScalarIds& Read(ValueId root, const ItemMap& map);

  const Graph& graph_;
  const std::vector<ValueId>& roots_;
  KnownNumbers* known_;
  RecordedRegion recorded_;
  Recorder recorder_;
  std::vector<int> nodes_;
  std::map<std::pair<ValueId, ItemMap>, ScalarIds> inputs_;  // by root
  std::map<ValueId, Result> results_;
};

}  // namespace cofactor::fusion
