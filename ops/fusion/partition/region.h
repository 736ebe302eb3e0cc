// Nodes that run as one kernel, while they are being recorded.
#pragma once

#include "absl/container/flat_hash_set.h"
#include "cofactor/ops/fusion/partition/split.h"

namespace cofactor::fusion {

// A value that aliases another has the same numbers in the same order, so a region knows each by
// the first in its chain of aliases, its root.
class Region {
 public:
  // With the items and the precision of `first`, which is yet to be added.
  Region(const Graph& graph, const std::vector<ValueId>& roots, const SplitNode& first)
      : graph_(graph),
        roots_(roots),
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
  const ScalarIds& Read(ValueId root, const ItemMap& map);

  const Graph& graph_;
  const std::vector<ValueId>& roots_;
  RecordedRegion recorded_;
  Recorder recorder_;
  std::vector<int> nodes_;
  std::map<std::pair<ValueId, ItemMap>, ScalarIds> scalars_;  // by root
  absl::flat_hash_set<ValueId> results_;
};

}  // namespace cofactor::fusion
