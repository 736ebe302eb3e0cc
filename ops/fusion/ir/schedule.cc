#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::fusion {
namespace {

// Keeps the order of the graph, but runs an instruction as soon as it can if it is the last to use
// an operand. So a chain of elementwise nodes is finished for one element before the next is begun.
class Scheduler {
 public:
  explicit Scheduler(const std::vector<Instruction>& code)
      : code_(code), users_(code.size()), users_left_(code.size()), position_(code.size(), -1) {
    for (auto id = static_cast<ScalarId>(code.size()); id-- > 0;) {
      if (!IsNeeded(id)) continue;
      for (const ScalarId operand : code[id].used()) {
        users_[operand].push_back(id);
        ++users_left_[operand];
      }
    }
  }

  std::vector<Instruction> Run() && {
    for (ScalarId id = 0; id < std::ssize(code_); ++id) {
      if (IsPlaced(id) || !IsNeeded(id) || code_[id].is_leaf()) continue;
      for (Place(id); !candidates_.empty();) {
        const ScalarId candidate = candidates_.back();
        candidates_.pop_back();
        if (FreesAValue(candidate)) Place(candidate);
      }
    }
    return std::move(scheduled_);
  }

 private:
  bool IsNeeded(ScalarId id) const { return !code_[id].has_result() || !users_[id].empty(); }
  bool IsPlaced(ScalarId id) const { return position_[id] >= 0; }

  // Also true for what has no result, since that costs nothing to do early.
  bool FreesAValue(ScalarId id) const {
    const std::span<const ScalarId> operands = code_[id].used();
    const auto is_ready = [&](ScalarId operand) {
      return IsPlaced(operand) || code_[operand].is_leaf();
    };
    const auto ends_here = [&](ScalarId operand) {
      return !code_[operand].is_leaf() &&
             users_left_[operand] == std::ranges::count(operands, operand);
    };
    return !IsPlaced(id) && std::ranges::all_of(operands, is_ready) &&
           (!code_[id].has_result() || std::ranges::any_of(operands, ends_here));
  }

  void Place(ScalarId id) {
    Instruction placed = code_[id];
    for (ScalarId& operand : std::span(placed.operands).first(placed.used().size())) {
      if (!IsPlaced(operand)) Place(operand);
      if (--users_left_[operand] == 1 && !code_[operand].is_leaf()) Consider(operand);
      operand = position_[operand];
    }
    position_[id] = static_cast<ScalarId>(scheduled_.size());
    scheduled_.push_back(placed);
    if (!placed.is_leaf()) Consider(id);
  }

  void Consider(ScalarId operand) {
    candidates_.insert(candidates_.end(), users_[operand].begin(), users_[operand].end());
  }

  const std::vector<Instruction>& code_;
  std::vector<absl::InlinedVector<ScalarId, 4>> users_;
  std::vector<int> users_left_;
  ScalarIds position_;
  ScalarIds candidates_;
  std::vector<Instruction> scheduled_;
};

}  // namespace

std::vector<Instruction> Schedule(const std::vector<Instruction>& code) {
  return Scheduler(code).Run();
}

}  // namespace cofactor::fusion
