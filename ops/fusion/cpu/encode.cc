#include "cofactor/ops/fusion/cpu/bytecode.h"
#include "cofactor/ops/fusion/cpu/passes.h"

namespace cofactor::fusion {
namespace {

// Arguments and constants keep their slots, and the others are reused as soon as they are free.
class Encoder {
 public:
  Encoder(const ItemProgram& program, const TileLayout& layout)
      : layout_(layout),
        code_(GroupLikeInstructions(ContractProducts(program))),
        last_use_(LastUses(code_)),
        slot_(code_.size(), -1),
        bytecode_{.slots = layout.slots},
        zero_(NewConstant(-0.0)) {
    for (size_t id = 0; id < code_.size(); ++id) {
      const Instruction& i = code_[id];
      if (i.op == ScalarOp::kConstant) slot_[id] = NewConstant(i.number);
      if (i.op == ScalarOp::kLoad || i.op == ScalarOp::kStore)
        slot_[id] = layout.places[layout.PlaceOf(i)].first_slot + i.element;
      // A result is worked out where it is to be stored.
      if (i.op == ScalarOp::kStore && slot_[i.operands[0]] < 0) slot_[i.operands[0]] = slot_[id];
    }
    first_temporary_ = bytecode_.slots;
  }

  Bytecode Run() && {
    using enum ScalarOp;
    for (ScalarId id = 0; id < std::ssize(code_); ++id) {
      const Instruction& i = code_[id];
      if (i.op == kConstant || i.op == kLoad ||
          (i.op == kStore && slot_[i.operands[0]] == slot_[id]))
        continue;
      if (AddsAProduct(i.op) || (i.op == kMul && HasNextTerm(id))) {
        id = EncodeSum(id);
      } else if (i.op == kRepeat) {
        BeginLoop(i);
      } else if (i.op == kEnd) {
        EndLoop(id);
      } else {
        EncodeOne(id);
      }
    }
    bytecode_.slots_to_prefetch = (layout_.slots + runs_) / (runs_ + 1);
    return std::move(bytecode_);
  }

 private:
  int NewConstant(double number) {
    bytecode_.constants.push_back(number);
    return bytecode_.slots++;
  }

  int Read(ScalarId operand, ScalarId reader) {
    if (last_use_[operand] == reader && slot_[operand] >= first_temporary_) {
      free_.push_back(slot_[operand]);
      last_use_[operand] = -1;
    }
    return slot_[operand];
  }

  int Write(ScalarId id) {
    if (slot_[id] >= 0 || !code_[id].has_result()) return slot_[id];
    if (free_.empty()) free_.push_back(bytecode_.slots++);
    slot_[id] = free_.back();
    free_.pop_back();
    return slot_[id];
  }

  void BeginLoop(const Instruction& repeat) {
    bytecode_.code.insert(bytecode_.code.end(), {static_cast<int>(ScalarOp::kRepeat),
                                                 static_cast<int>(bytecode_.loops.size())});
    bytecode_.loops.push_back({repeat.count, repeat.used().empty() ? -1 : slot_[repeat.operands[0]],
                               layout_.RowLoopOf(repeat)});
    bodies_.push_back(bytecode_.code.size());
    run_start_ = -1;
  }

  void EndLoop(ScalarId end) {
    bytecode_.loops[bytecode_.code[bodies_.back() - 1]].length =
        static_cast<int>(bytecode_.code.size() - bodies_.back());
    bodies_.pop_back();
    for (ScalarId id = 0; id < end; ++id) Read(id, end);
    run_start_ = -1;
  }

  // Calls of one run are made at once, so none may need the result of another.
  void BeginOrExtendRun(ScalarOp op, ScalarId id) {
    std::vector<int>& out = bytecode_.code;
    const Instruction& i = code_[id];
    bool extends = run_start_ >= 0 && out[run_header_] == static_cast<int>(op);
    if (extends && op == ScalarOp::kCall) {
      extends = out[run_header_ + 1] < kMaxCalls && out[run_header_ + 2] == i.target &&
                std::ranges::max(i.used()) < run_start_;
    }
    if (!extends) {
      run_start_ = id;
      ++runs_;
      run_header_ = out.size();
      out.insert(out.end(), {static_cast<int>(op), 0});
      if (op == ScalarOp::kCall) out.push_back(i.target);
    }
    ++out[run_header_ + 1];
  }

  void EncodeOne(ScalarId id) {
    using enum ScalarOp;
    std::vector<int>& out = bytecode_.code;
    const Instruction& i = code_[id];
    const bool copies = i.op == kStore || i.op == kCarried || i.op == kLast || i.op == kNext;
    BeginOrExtendRun(copies ? kCopy : i.op, id);
    const size_t result = out.size();
    // The first operand of these two takes the place of a result.
    const bool has_target = i.op == kNext || i.op == kStoreRow;
    if (!has_target) out.push_back(0);
    for (const ScalarId operand : i.used()) out.push_back(Read(operand, id));
    if (i.op == kCall && i.used().size() == 1) out.push_back(zero_);
    if (i.op == kLoadRow || i.op == kStoreRow)
      out.insert(out.end(), {layout_.PlaceOf(i), i.element});
    if (!has_target) out[result] = Write(id);
  }

  // Whether all that is done with an instruction is that the next adds a product to it.
  bool HasNextTerm(ScalarId id) const {
    return last_use_[id] == id + 1 && AddsATerm(code_, id + 1, id) &&
           std::ranges::count(code_[id + 1].used(), id) == 1;
  }

  // The partial sums stay in registers. Returns the last instruction that it covers.
  ScalarId EncodeSum(ScalarId id) {
    std::vector<int>& out = bytecode_.code;
    const bool from_zero = code_[id].op == ScalarOp::kMul;
    BeginOrExtendRun(ScalarOp::kMulAdd, id);
    const size_t result = out.size();
    out.insert(out.end(), {0, from_zero ? zero_ : Read(code_[id].operands[2], id), 0});
    for (;; ++id) {
      const int factor = Read(code_[id].operands[0], id);
      out.push_back(code_[id].op == ScalarOp::kNegMulAdd ? ~factor : factor);
      out.push_back(Read(code_[id].operands[1], id));
      ++out[result + 2];
      if (!HasNextTerm(id)) break;
    }
    out[result] = Write(id);
    return id;
  }

  const TileLayout& layout_;
  const std::vector<Instruction> code_;
  ScalarIds last_use_;
  std::vector<int> slot_;
  Bytecode bytecode_;
  int zero_;  // −0, which changes no sum
  std::vector<int> free_;
  std::vector<size_t> bodies_;  // where those of the open loops begin
  int first_temporary_;
  int runs_ = 0;
  ScalarId run_start_ = -1;
  size_t run_header_ = 0;
};

}  // namespace

TileCode Interpreted(const ItemProgram& program, const TileLayout& layout) {
  const auto bytecode = std::make_shared<const Bytecode>(Encoder(program, layout).Run());
  const auto run = [bytecode](Tile& tile, bool is_first) {
    return tile.layout.code.interpret(*bytecode, tile, is_first);
  };
  // After the slots there is room for two operands of a run of calls.
  return {run, size_t{1} * layout.slot_bytes * (bytecode->slots - layout.slots + 2 * kMaxCalls)};
}

}  // namespace cofactor::fusion
