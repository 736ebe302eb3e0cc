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

ScalarId Recorder::Append(const Instruction& instruction) {
  const Key key = {instruction.op, instruction.operands, instruction.target, instruction.element,
                   std::bit_cast<uint64_t>(instruction.number)};
  const auto [entry, is_new] = known_.try_emplace(key, program_.code.size());
  if (is_new) program_.code.push_back(instruction);
  return entry->second;
}

ScalarId Recorder::Constant(double number) {
  return Append({.op = ScalarOp::kConstant,
                 .number = program_.dtype == kFloat32 ? static_cast<float>(number) : number});
}

double Recorder::NumberOf(ScalarId id) const {
  return id >= 0 && program_.code[id].op == ScalarOp::kConstant ? program_.code[id].number : NAN;
}

ScalarId Recorder::Emit(ScalarOp op, ScalarId a, ScalarId b, ScalarId c, ScalarId d) {
  using enum ScalarOp;
  if ((op == kAdd || op == kMul || op == kMulAdd || op == kNegMulAdd) && a > b) std::swap(a, b);
  const double x = NumberOf(a);
  const double y = NumberOf(b);
  const bool both_known = !std::isnan(x) && !std::isnan(y);
  if (op == kMul && (x == 1 || y == 1)) return x == 1 ? b : a;
  if (op == kMulAdd && (x == 1 || y == 1)) return Emit(kAdd, x == 1 ? b : a, c);
  // (x − y)² = (y − x)² exactly, which halves a matrix of distances.
  if (const Instruction d = program_.code[a]; op == kMul && a == b && d.op == kSub) {
    const auto mirror = known_.find(Key{kSub, {d.operands[1], d.operands[0], -1, -1}, 0, 0, 0});
    if (mirror != known_.end()) a = b = std::min(a, mirror->second);
  }
  if (op == kMul && both_known) return Constant(x * y);
  if (op == kAdd && both_known) return Constant(x + y);
  if (op == kIfLess || op == kIfEqual) {
    if (c == d) return c;
    if (both_known) return (op == kIfLess ? x < y : x == y) ? c : d;
    // A bool that is tested is the comparison that made it.
    const Instruction tested = program_.code[a];
    if (op == kIfEqual && y == 0 && (tested.op == kIfLess || tested.op == kIfEqual)) {
      const double if_true = NumberOf(tested.operands[2]);
      const double if_false = NumberOf(tested.operands[3]);
      if (!std::isnan(if_true) && !std::isnan(if_false))
        return Emit(tested.op, tested.operands[0], tested.operands[1], if_true == 0 ? c : d,
                    if_false == 0 ? c : d);
    }
  }
  return Append({op, {a, b, c, d}});
}

ScalarId Recorder::Call(const std::string& function, ScalarId a, ScalarId b) {
  std::vector<std::string>& functions = program_.functions;
  const auto index = std::ranges::find(functions, function) - functions.begin();
  if (index == std::ssize(functions)) functions.push_back(function);
  return Append(
      {.op = ScalarOp::kCall, .operands = {a, b, -1, -1}, .target = static_cast<int>(index)});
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
