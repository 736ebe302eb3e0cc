// What the order of a program's instructions says.
#include <numeric>

#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::fusion {

std::vector<Instruction> InOrder(const std::vector<Instruction>& code, const ScalarIds& order) {
  std::vector<Instruction> ordered;
  ordered.reserve(order.size());
  ScalarIds position(code.size());
  for (const ScalarId id : order) {
    position[id] = static_cast<ScalarId>(ordered.size());
    for (ScalarId& operand : ordered.emplace_back(code[id]).used()) operand = position[operand];
  }
  return ordered;
}

ScalarIds LoopLinks(const std::vector<Instruction>& code) {
  ScalarIds links(code.size(), -1);
  ScalarIds open;
  for (ScalarId id = 0; id < std::ssize(code); ++id) {
    if (code[id].op == ScalarOp::kRepeat) {
      open.push_back(id);
    } else if (!open.empty()) {
      links[id] = open.back();
      if (code[id].op != ScalarOp::kEnd) continue;
      links[open.back()] = id;
      open.pop_back();
    }
  }
  return links;
}

ScalarIds LastUses(const std::vector<Instruction>& code) {
  const ScalarIds links = LoopLinks(code);
  ScalarIds last(code.size(), -1);
  ScalarIds open;
  for (ScalarId id = 0; id < std::ssize(code); ++id) {
    if (code[id].op == ScalarOp::kRepeat) open.push_back(id);
    if (code[id].op == ScalarOp::kEnd) open.pop_back();
    for (const ScalarId operand : code[id].used()) {
      const auto outermost = std::ranges::upper_bound(open, operand);
      last[operand] = std::max(last[operand], outermost == open.end() ? id : links[*outermost]);
    }
  }
  return last;
}

std::vector<double> TimesRun(const std::vector<Instruction>& code) {
  constexpr int64_t kUsualIterations = 16;  // of a loop with a condition
  std::vector<double> open = {1};
  std::vector<double> times;
  times.reserve(code.size());
  for (const Instruction& i : code) {
    times.push_back(open.back());
    if (i.op == ScalarOp::kEnd) open.pop_back();
    if (i.op != ScalarOp::kRepeat) continue;
    const int64_t count = i.used().empty() ? i.count : std::min(i.count, kUsualIterations);
    open.push_back(open.back() * static_cast<double>(count));
  }
  return times;
}

double WorkOfItem(const std::vector<Instruction>& code) {
  const std::vector<double> times = TimesRun(code);
  return std::reduce(times.begin(), times.end());
}

namespace {

bool MayIterateBeyond(double limit, const std::vector<Instruction>& code) {
  std::vector<double> times = {1};
  for (const Instruction& i : code) {
    if (i.op == ScalarOp::kEnd) times.pop_back();
    if (i.op == ScalarOp::kRepeat) times.push_back(times.back() * static_cast<double>(i.count));
    if (times.back() > limit) return true;
  }
  return false;
}

}  // namespace

bool MayRunLong(const std::vector<Instruction>& code) { return MayIterateBeyond(1e3, code); }

bool MayFail(const std::vector<Instruction>& code) {
  return std::ranges::count(code, ScalarOp::kCheck, &Instruction::op) > 0 ||
         MayIterateBeyond(1e6, code);
}

}  // namespace cofactor::fusion
