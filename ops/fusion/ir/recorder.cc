#include <bit>
#include <cmath>

#include "cofactor/ops/fusion/ir/symbol.h"

namespace cofactor::fusion {
namespace {

thread_local Recorder* current_recorder = nullptr;

}  // namespace

Recorder::Recorder(ItemProgram& program)
    : program_(program), outer_(std::exchange(current_recorder, this)) {}
Recorder::~Recorder() { current_recorder = outer_; }
Recorder& Recorder::Current() { return *current_recorder; }

ScalarId Recorder::Place(const Instruction& instruction, size_t depth) {
  const auto id = static_cast<ScalarId>(program_.code.size());
  program_.code.emplace_back(instruction).node = node;
  program_.code.back().step = step;
  scopes_.push_back({instruction.op == ScalarOp::kLoadRow ? 1 : depth, open_[depth].index});
  blocks_[open_[depth].index].instructions.push_back(id);
  return id;
}

// Whether it is in no loop that has ended.
bool Recorder::IsInScope(ScalarId id) const {
  const auto [depth, block] = scopes_[id];
  return block == 0 || (depth < open_.size() && open_[depth].index == block);
}

// −1 if there is none.
ScalarId Recorder::Find(const Key& key) const {
  const auto found = known_.find(key);
  return found != known_.end() && IsInScope(found->second) ? found->second : -1;
}

ScalarId Recorder::Append(const Instruction& instruction) {
  using enum ScalarOp;
  const ScalarOp op = instruction.op;
  std::array operands = instruction.operands;
  if ((op == kAdd || op == kMul || op == kMulAdd || op == kNegMulAdd) && operands[0] > operands[1])
    std::swap(operands[0], operands[1]);
  const Key key = {op, operands, instruction.target, instruction.element,
                   std::bit_cast<uint64_t>(instruction.number)};
  if (const ScalarId twin = Find(key); twin >= 0) return twin;
  size_t depth = instruction.has_result() ? open_.back().floor : open_.size() - 1;
  for (const ScalarId operand : instruction.used()) depth = std::max(depth, scopes_[operand].depth);
  return known_[key] = Place(instruction, instruction.is_leaf() ? 0 : depth);
}

ScalarId Recorder::Constant(double number) {
  return Append({.op = ScalarOp::kConstant,
                 .number = program_.dtype == kFloat32 ? static_cast<float>(number) : number});
}

double Recorder::NumberOf(ScalarId id) const {
  return id >= 0 && program_.code[id].op == ScalarOp::kConstant ? program_.code[id].number : NAN;
}

ScalarId Recorder::Call(const std::string& function, ScalarId a, ScalarId b) {
  using enum ScalarOp;
  if (b >= 0 && (function == "Max" || function == "Min")) {  // NaN if either is
    if (!std::isnan(NumberOf(a))) std::swap(a, b);
    return Emit(kIfEqual, b, b,
                function == "Max" ? Emit(kIfLess, a, b, b, a) : Emit(kIfLess, b, a, b, a), b);
  }
  std::vector<std::string>& functions = program_.functions;
  const auto index = std::ranges::find(functions, function) - functions.begin();
  if (index == std::ssize(functions)) functions.push_back(function);
  return Append({.op = kCall, .operands = {a, b, -1, -1}, .target = static_cast<int>(index)});
}

void Recorder::Check(ScalarId failed) {
  if (in_trial_ && program_.code[failed].op != ScalarOp::kUnknown) return;
  if (open_.back().active >= 0) failed = Where(open_.back().active, failed, Constant(0));
  if (NumberOf(failed) != 0) Append({ScalarOp::kCheck, {failed, -1, -1, -1}});
}

void Recorder::CheckIsExact(ScalarId integer) {
  Check(Emit(ScalarOp::kIfLess, Emit(ScalarOp::kAbs, integer),
             Constant(program_.dtype == kFloat32 ? 0x1p24 : 0x1p53), Constant(0), Constant(1)));
}

ScalarIds Recorder::Repeat(int64_t count, bool has_condition, ScalarIds initial, LoopBody body) {
  using enum ScalarOp;
  const OpenBlock outer = open_.back();
  const size_t depth = open_.size();
  const size_t block = blocks_.size();
  if (has_condition && outer.active >= 0) initial[0] = Where(outer.active, initial[0], Constant(0));
  if (count <= 0 || (has_condition && NumberOf(initial[0]) == 0)) return initial;
  blocks_.emplace_back();
  ScalarIds carried;
  for (const ScalarId start : initial) {
    carried.push_back(Place({kCarried, {start, -1, -1, -1}}, depth - 1));
    scopes_.back() = {depth, block};
  }
  const ScalarId condition = has_condition ? carried[0] : -1;
  open_.push_back(
      {block, count == 1 ? depth : outer.floor, has_condition ? condition : outer.active});
  ScalarIds next = body(carried);
  for (size_t i = 0; i < carried.size(); ++i) {
    if (has_condition) next[i] = Where(condition, next[i], carried[i]);
    // The carried values change one after another.
    if (program_.code[next[i]].op == kCarried)
      next[i] = Place({kCopy, {next[i], -1, -1, -1}}, depth);
  }
  ScalarIds end;
  for (size_t i = 0; i < carried.size(); ++i)
    end.push_back(Place({kNext, {carried[i], next[i], -1, -1}}, depth));
  end.push_back(Place({kEnd}, depth));
  blocks_[block].instructions.resize(blocks_[block].instructions.size() - end.size());
  blocks_[block].end = std::move(end);
  open_.pop_back();
  last_loop_ = block;
  // Only now, since the body may have put instructions before it.
  Place({.op = kRepeat,
         .operands = {condition, -1, -1, -1},
         .target = static_cast<int>(block),
         .count = count},
        depth - 1);
  for (ScalarId& id : carried) id = Place({kLast, {id, -1, -1, -1}}, depth - 1);
  return carried;
}

void Recorder::Try(absl::FunctionRef<void()> trial) {
  const bool before = std::exchange(in_trial_, true);
  trial();
  in_trial_ = before;
}

void Recorder::AppendToLoop(size_t loop, const Instruction& instruction) {
  open_.push_back({loop});
  Place(instruction, open_.size() - 1);
  open_.pop_back();
}

void Recorder::ListBlock(size_t index, ScalarIds& order) const {
  for (const ScalarId id : blocks_[index].instructions) {
    if (program_.code[id].is_leaf()) continue;
    order.push_back(id);
    if (program_.code[id].op == ScalarOp::kRepeat) ListBlock(program_.code[id].target, order);
  }
  order.insert(order.end(), blocks_[index].end.begin(), blocks_[index].end.end());
}

void Recorder::Finish() {
  ScalarIds order;
  std::ranges::copy_if(blocks_[0].instructions, std::back_inserter(order),
                       [&](ScalarId id) { return program_.code[id].is_leaf(); });
  ListBlock(0, order);
  program_.code = Schedule(InOrder(program_.code, order));
  const std::vector<Argument> offered = std::exchange(program_.inputs, {});
  std::vector<int> position(offered.size(), -1);
  for (Instruction& i : program_.code) {
    if (i.op != ScalarOp::kLoad && i.op != ScalarOp::kLoadRow) continue;
    if (position[i.target] < 0) {
      position[i.target] = static_cast<int>(program_.inputs.size());
      program_.inputs.push_back(offered[i.target]);
    }
    i.target = position[i.target];
  }
}

ItemRecording Formula(std::function<Numbers(const std::vector<Numbers>&)> function) {
  return [function = std::move(function)](const ItemInputs& in, std::vector<ScalarIds>& out) {
    std::vector<Numbers> items(in.size());
    for (size_t i = 0; i < in.size(); ++i)
      std::ranges::transform(in[i], std::back_inserter(items[i]), Number::Of);
    std::ranges::transform(function(items), std::back_inserter(out[0]), &Number::id);
  };
}

}  // namespace cofactor::fusion
