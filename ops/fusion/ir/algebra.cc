// What the recorder simplifies as it goes. The functions that find nothing to do return −1.
#include <cmath>

#include "cofactor/ops/fusion/ir/recorder.h"

namespace cofactor::fusion {

bool Recorder::IsSparseZero(ScalarId id) const {
  return NumberOf(id) == 0 && program_.code[id].target == 1;
}

ScalarId Recorder::WithoutZeros(ScalarOp op, ScalarId a, ScalarId b, ScalarId c) {
  using enum ScalarOp;
  const bool no_a = IsSparseZero(a);
  const bool no_b = IsSparseZero(b);
  switch (op) {
    case kAdd: return no_a ? b : (no_b ? a : -1);
    case kSub: return no_b ? a : -1;
    case kMul: return no_a ? a : (no_b ? b : -1);
    case kDiv:
    case kNeg: return no_a ? a : -1;
    case kMulAdd: return no_a || no_b ? c : (IsSparseZero(c) ? Emit(kMul, a, b) : -1);
    case kNegMulAdd: return no_a || no_b ? c : -1;
    default: return -1;
  }
}

// Where operands are constants. A float's operation, done in double, rounds to the same.
ScalarId Recorder::Folded(ScalarOp op, ScalarId a, ScalarId b, ScalarId c) {
  using enum ScalarOp;
  const double x = NumberOf(a);
  const double y = NumberOf(b);
  const auto known = [&](double result) { return std::isnan(result) ? -1 : Constant(result); };
  const ScalarId other_than_one = x == 1 ? b : (y == 1 ? a : -1);
  switch (op) {
    case kAdd: return known(x + y);
    case kSub: return known(x - y);
    case kMul: return other_than_one >= 0 ? other_than_one : known(x * y);
    case kDiv: return y == 1 ? a : known(x / y);
    case kNeg: return known(-x);
    case kAbs: return known(std::abs(x));
    case kSqrt: return known(std::sqrt(x));
    case kMulAdd:
    case kNegMulAdd:
      if (other_than_one >= 0) return Emit(op == kMulAdd ? kAdd : kSub, c, other_than_one);
      return known(std::fma(op == kMulAdd ? x : -x, y, NumberOf(c)));
    default: return -1;
  }
}

ScalarId Recorder::Select(ScalarOp op, ScalarId a, ScalarId b, ScalarId yes, ScalarId no) {
  using enum ScalarOp;
  const double x = NumberOf(a);
  const double y = NumberOf(b);
  if (yes == no) return yes;
  if (!std::isnan(x) && !std::isnan(y)) return (op == kIfLess ? x < y : x == y) ? yes : no;
  // A bool that is tested is the comparison that made it.
  const Instruction tested = program_.code[a];
  if (op == kIfEqual && y == 0 && (tested.op == kIfLess || tested.op == kIfEqual)) {
    const double if_true = NumberOf(tested.operands[2]);
    const double if_false = NumberOf(tested.operands[3]);
    if (!std::isnan(if_true) && !std::isnan(if_false))
      return Select(tested.op, tested.operands[0], tested.operands[1], if_true == 0 ? yes : no,
                    if_false == 0 ? yes : no);
  }
  return Append({op, {a, b, yes, no}});
}

ScalarId Recorder::Emit(ScalarOp op, ScalarId a, ScalarId b, ScalarId c, ScalarId d) {
  using enum ScalarOp;
  if (op == kIfLess || op == kIfEqual) return Select(op, a, b, c, d);
  if (const ScalarId shorter = WithoutZeros(op, a, b, c); shorter >= 0) return shorter;
  if (const ScalarId folded = Folded(op, a, b, c); folded >= 0) return folded;
  // (x − y)² = (y − x)² exactly, which halves a matrix of distances.
  if (const Instruction gap = program_.code[a]; op == kMul && a == b && gap.op == kSub) {
    const ScalarId mirror = Find({kSub, {gap.operands[1], gap.operands[0], -1, -1}, 0, 0, 0});
    if (mirror >= 0) a = b = std::min(a, mirror);
  }
  return Append({op, {a, b, c, d}});
}

ScalarId Recorder::Dot(std::span<const ScalarId> a, std::span<const ScalarId> b) {
  constexpr size_t kMaxFactors = 16;
  ScalarIds terms;
  bool has_groups = false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (IsSparseZero(a[i]) || IsSparseZero(b[i])) continue;
    const size_t first = terms.size();
    terms.insert(terms.end(), {a[i], b[i]});
    for (size_t next = first; next < terms.size() && terms.size() < first + kMaxFactors;) {
      const Instruction& made = program_.code[terms[next]];
      if (made.op != ScalarOp::kMul) {
        ++next;
        continue;
      }
      terms[next] = made.operands[0];
      terms.push_back(made.operands[1]);
      has_groups = true;
    }
    std::sort(terms.begin() + static_cast<int64_t>(first), terms.end());
    terms.push_back(-1);
  }
  ScalarId* const known = has_groups ? &dots_.try_emplace(terms, -1).first->second : nullptr;
  if (known != nullptr && *known >= 0 && IsInScope(*known)) return *known;
  ScalarId sum = Emit(ScalarOp::kMul, a[0], b[0]);
  for (size_t i = 1; i < a.size(); ++i) sum = Emit(ScalarOp::kMulAdd, a[i], b[i], sum);
  return known != nullptr ? *known = sum : sum;
}

ScalarId Recorder::Quotient(ScalarId a, ScalarId b) {
  using enum ScalarOp;
  // Such an element is a square root, or NaN if the factorisation has failed.
  const Instruction& divisor = program_.code[b];
  const auto is_root = [&](ScalarId id) { return program_.code[id].op == kSqrt; };
  const auto is_nan = [&](ScalarId id) {
    return program_.code[id].op == kConstant && std::isnan(NumberOf(id));
  };
  const std::span<const ScalarId> choices = std::span(divisor.operands).last(2);
  if ((divisor.op == kIfLess || divisor.op == kIfEqual) && std::ranges::any_of(choices, is_root) &&
      std::ranges::any_of(choices, is_nan))
    return Emit(kMul, a, Emit(kDiv, Constant(1), b));
  return Emit(kDiv, a, b);
}

}  // namespace cofactor::fusion
