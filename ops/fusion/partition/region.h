// Nodes that run as one kernel, while they are being recorded.
#pragma once

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "cofactor/ops/fusion/partition/split.h"

namespace cofactor::fusion {

// A value that aliases another has the same numbers in the same order, so a region knows each by
// the first in its chain, its root.
class Region {
 public:
  Region(const Graph& graph, const std::vector<ValueId>& roots, int64_t items, DType precision)
      : graph_(graph), roots_(roots), items_(items), program_{precision}, recorder_(program_) {}

  int64_t items() const { return items_; }
  size_t instructions() const { return program_.code.size(); }
  const std::vector<int>& nodes() const { return nodes_; }
  // The real numbers that its nodes would read and write for one item, were they not fused.
  int64_t unfused_traffic() const { return traffic_; }
  // Whether all of its nodes are.
  bool is_flat() const { return is_flat_; }

  bool Accepts(const SplitNode& split) const;
  void Add(int node, const SplitNode& split);

  // Stores the results of its nodes that are wanted outside.
  ItemProgram Finish(absl::FunctionRef<bool(ValueId)> is_wanted) &&;

 private:
  const ScalarIds& Read(ValueId root, const ItemMap& map);

  const Graph& graph_;
  const std::vector<ValueId>& roots_;
  int64_t items_;
  ItemProgram program_;
  Recorder recorder_;
  std::vector<int> nodes_;
  int64_t traffic_ = 0;
  bool is_flat_ = true;
  std::map<std::pair<ValueId, ItemMap>, ScalarIds> scalars_;  // by root
  absl::flat_hash_set<ValueId> results_;
};

}  // namespace cofactor::fusion
