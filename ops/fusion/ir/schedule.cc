#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::fusion {
namespace {

// A carried value needs its next value, and whatever is in a loop needs the loop.
std::vector<bool> FindNeeded(const std::vector<Instruction>& code, const ScalarIds& links) {
  using enum ScalarOp;
  std::vector<bool> needed(code.size());
  ScalarIds pending;
  const auto need = [&](ScalarId id) {
    if (id < 0 || needed[id]) return;
    needed[id] = true;
    pending.push_back(id);
  };
  ScalarIds next(code.size(), -1);  // also from a loop to the one around it
  ScalarIds open = {-1};
  for (ScalarId id = 0; id < std::ssize(code); ++id) {
    if (code[id].op == kNext) next[code[id].operands[0]] = id;
    if (code[id].op == kEnd) open.pop_back();
    if (code[id].op == kRepeat) {
      next[id] = open.back();
      open.push_back(id);
    }
    if (!code[id].has_result() && !code[id].is_barrier()) need(id);
  }
  while (!pending.empty()) {
    const ScalarId id = pending.back();
    pending.pop_back();
    std::ranges::for_each(code[id].used(), need);
    need(next[id]);
    need(links[id]);
  }
  return needed;
}

// Keeps the order of the graph, but runs an instruction as soon as it can if it is the last to use
// an operand. So a chain of elementwise nodes is finished for one element before the next is begun.
class Scheduler {
 public:
  explicit Scheduler(const std::vector<Instruction>& code)
      : code_(code),
        links_(LoopLinks(code)),
        needed_(FindNeeded(code, links_)),
        users_(code.size()),
        users_left_(code.size()),
        placed_(code.size()) {
    for (auto id = static_cast<ScalarId>(code.size()); id-- > 0;) {
      if (!needed_[id]) continue;
      for (const ScalarId operand : code[id].used()) {
        users_[operand].push_back(id);
        ++users_left_[operand];
      }
    }
  }

  std::vector<Instruction> Run() && {
    int depth = 0;
    for (ScalarId id = 0; id < std::ssize(code_); ++id) {
      for (barrier_ = std::max(barrier_, id);
           barrier_ < std::ssize(code_) && !(needed_[barrier_] && code_[barrier_].is_barrier());)
        ++barrier_;
      if (placed_[id] || !needed_[id] || code_[id].is_leaf()) continue;
      if (code_[id].op == ScalarOp::kRepeat) PlaceLeavesOfLoop(id, depth++ > 0);
      if (code_[id].op == ScalarOp::kEnd) --depth;
      for (Place(id); !candidates_.empty();) {
        const ScalarId candidate = candidates_.back();
        candidates_.pop_back();
        if (candidate < barrier_ && FreesAValue(candidate)) Place(candidate);
      }
    }
    return InOrder(code_, order_);
  }

 private:
  void PlaceLeavesOfLoop(ScalarId loop, bool with_rows) {
    for (ScalarId id = loop; id < links_[loop]; ++id) {
      for (const ScalarId operand : code_[id].used()) {
        const Instruction& leaf = code_[operand];
        if (needed_[id] && leaf.is_leaf() && !placed_[operand] &&
            (with_rows || leaf.op != ScalarOp::kLoadRow))
          Place(operand);
      }
    }
  }

  // Also true for what has no result, since that costs nothing to do early.
  bool FreesAValue(ScalarId id) const {
    const std::span<const ScalarId> operands = code_[id].used();
    const auto is_ready = [&](ScalarId operand) {
      return placed_[operand] || code_[operand].is_leaf();
    };
    const auto ends_here = [&](ScalarId operand) {
      return !code_[operand].is_leaf() &&
             users_left_[operand] == std::ranges::count(operands, operand);
    };
    return !placed_[id] && std::ranges::all_of(operands, is_ready) &&
           (!code_[id].has_result() || std::ranges::any_of(operands, ends_here));
  }

  void Place(ScalarId id) {
    for (const ScalarId operand : code_[id].used()) {
      if (!placed_[operand]) Place(operand);
      if (--users_left_[operand] == 1 && !code_[operand].is_leaf()) Consider(operand);
    }
    placed_[id] = true;
    order_.push_back(id);
    if (!code_[id].is_leaf()) Consider(id);
  }

  void Consider(ScalarId operand) {
    candidates_.insert(candidates_.end(), users_[operand].begin(), users_[operand].end());
  }

  const std::vector<Instruction>& code_;
  const ScalarIds links_;
  const std::vector<bool> needed_;
  std::vector<absl::InlinedVector<ScalarId, 4>> users_;
  std::vector<int> users_left_;
  std::vector<bool> placed_;
  ScalarId barrier_ = 0;  // the next
  ScalarIds candidates_;
  ScalarIds order_;
};

}  // namespace

std::vector<Instruction> Schedule(const std::vector<Instruction>& code) {
  return Scheduler(code).Run();
}

}  // namespace cofactor::fusion
