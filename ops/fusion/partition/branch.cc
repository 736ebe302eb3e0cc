// An If as two loops of one iteration, of which each item runs one.
#include <numeric>

#include "cofactor/ops/control/any_item.h"
#include "cofactor/ops/fusion/ir/recorder.h"
#include "cofactor/ops/fusion/partition/control_work.h"
#include "cofactor/ops/fusion/partition/record_node.h"

namespace cofactor::fusion {
namespace {

class BranchRecording {
 public:
  explicit BranchRecording(ControlWork& work) : common_(work.common()) {
    const Node& node = work.node;
    std::vector<std::optional<Share>> shares;
    for (const ValueId output : node.outputs) {
      const TensorType& type = work.graph[output].type;
      shares.push_back(work.around.ShareOf(type));
      sizes_.push_back(work.around.SizeOf(type, *shares.back()));
      is_integer_.push_back(kIndexTypes.Has(type.dtype));
      work.Write(*shares.back(), sizes_.back());
    }
    for (const auto& [name, subgraph] : node.Subgraphs()) {  // that for false comes first
      const auto [begin, end] = node.CaptureRange(name);
      sides_.push_back({std::make_shared<Body>(subgraph, shares, work.around), begin, end});
      work.ReadCaptures(*sides_.back().body, *subgraph, begin, end);
    }
    const ValueId flags = FlagsOfAnyItem(work.graph, node.inputs[0]);
    if (flags != kNoValue && NumbersIn(work.graph[flags].type) == work.around.items) {
      for (size_t i = 1; i < node.inputs.size(); ++i) {
        if (BehindAliases(work.graph, node.inputs[i]) == flags) flags_.push_back(i);
      }
    }
    flags_.empty() ? work.Read(0, common_) : work.Read(flags_[0], kOwn);
  }

  int64_t cost() const { return sides_[0].body->cost() + sides_[1].body->cost(); }

  std::vector<ScalarIds> operator()(std::vector<Shares> inputs) const {
    Recorder& recorder = Recorder::Current();
    const ScalarId taken =
        OnlyNumber(flags_.empty() ? inputs[0][common_] : inputs[flags_[0]][kOwn]);
    const auto record = [&](int side, int flag) {
      for (const size_t i : flags_) inputs[i][kOwn] = {recorder.Constant(flag)};
      const Side& own = sides_[side];
      return own.body->Record({inputs.data() + own.begin, inputs.data() + own.end});
    };
    bool agree = true;
    if (!flags_.empty()) recorder.Try([&] { agree = record(1, 0) == record(0, 0); });
    if (!agree) recorder.Check(recorder.Unknown());

    ScalarIds results(1 + std::reduce(sizes_.begin(), sizes_.end()), recorder.Constant(0));
    for (const int side : {1, 0}) {
      results[0] = recorder.Where(taken, recorder.Constant(side), recorder.Constant(1 - side));
      results = recorder.Repeat(1, true, results, [&](const ScalarIds& carried) {
        ScalarIds next = {carried[0]};
        for (size_t i = 0; const ScalarIds& output : record(side, side)) {
          if (is_integer_[i++])
            std::ranges::for_each(output, std::bind_front(&Recorder::CheckIsExact, &recorder));
          next.insert(next.end(), output.begin(), output.end());
        }
        return next;
      });
    }
    std::vector<ScalarIds> outputs;
    for (auto next = results.begin() + 1; const int64_t size : sizes_) {
      outputs.emplace_back(next, next + size);
      next += size;
    }
    return outputs;
  }

 private:
  struct Side {
    std::shared_ptr<const Body> body;
    size_t begin;  // of its captures
    size_t end;
  };

  Share common_;
  std::vector<Side> sides_;
  std::vector<int64_t> sizes_;  // of the outputs
  std::vector<bool> is_integer_;
  std::vector<size_t> flags_;  // the inputs that are the flags behind the condition
};

}  // namespace

absl::StatusOr<SplitNode> SplitBranch(ControlWork& work) {
  const BranchRecording recording(work);
  return std::move(work).Finish(recording.cost(), recording);
}

}  // namespace cofactor::fusion
