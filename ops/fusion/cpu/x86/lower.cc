#include "cofactor/ops/fusion/cpu/x86/lower.h"

#include <bit>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "cofactor/ops/fusion/cpu/passes.h"

namespace cofactor::fusion::x86 {
namespace {

std::vector<Instruction> WithBitOperations(const std::vector<Instruction>& given) {
  using enum ScalarOp;
  constexpr ScalarId kSignBit = 0;
  std::vector<Instruction> code = {{.op = kConstant, .number = -0.0}};
  ScalarIds position;
  absl::flat_hash_map<std::tuple<ScalarOp, ScalarId, ScalarId>, ScalarId> masks;
  const auto has_no_bits = [&](ScalarId id) {
    return code[id].op == kConstant && std::bit_cast<uint64_t>(code[id].number) == 0;
  };
  for (Instruction i : given) {
    for (ScalarId& operand : i.used()) operand = position[operand];
    const auto [a, b, yes, no] = i.operands;
    if (i.is_barrier()) masks.clear();
    const auto become = [&](ScalarOp op, ScalarId x, ScalarId y, ScalarId z = -1) {
      i.op = op;
      i.operands = {x, y, z, -1};
    };
    if (i.op == kNeg) become(kFlipBits, a, kSignBit);
    if (i.op == kAbs) become(kOtherBits, kSignBit, a);
    if (i.op == kIfLess || i.op == kIfEqual) {
      const auto [entry, is_new] = masks.try_emplace({i.op, a, b}, code.size());
      if (is_new) code.push_back({i.op == kIfLess ? kLessMask : kEqualMask, {a, b, -1, -1}});
      const ScalarId mask = entry->second;
      become(kBlend, mask, yes, no);
      if (has_no_bits(no)) become(kCommonBits, mask, yes);
      if (has_no_bits(yes)) become(kOtherBits, mask, no);
    }
    position.push_back(static_cast<ScalarId>(code.size()));
    code.push_back(i);
  }
  return code;
}

// A call empties the registers, so each waits for others of its function, and so does whatever
// needs its result.
std::vector<Instruction> WithCallsGrouped(const std::vector<Instruction>& code) {
  constexpr size_t kMostWaiting = 512;
  ScalarIds order;
  ScalarIds waiting;  // the first is a call that can be made
  std::vector<bool> waits(code.size());
  const auto is_ready = [&](ScalarId id) {
    return std::ranges::none_of(code[id].used(), [&](ScalarId operand) { return waits[operand]; });
  };
  const auto call_down_to = [&](size_t count) {
    while (waiting.size() > count) {
      const Instruction& first = code[waiting[0]];
      const size_t first_call = order.size();
      std::ranges::copy_if(waiting, std::back_inserter(order), [&](ScalarId id) {
        return CallsTheSame(code[id], first) && is_ready(id);
      });
      for (const ScalarId call : std::span(order).subspan(first_call)) waits[call] = false;
      for (const ScalarId id : waiting) {
        if (code[id].op == ScalarOp::kCall || !is_ready(id)) continue;
        order.push_back(id);
        waits[id] = false;
      }
      std::erase_if(waiting, [&](ScalarId id) { return !waits[id]; });
    }
  };
  for (ScalarId id = 0; id < std::ssize(code); ++id) {
    call_down_to(code[id].is_barrier() ? 0 : kMostWaiting);
    waits[id] = code[id].op == ScalarOp::kCall || !is_ready(id);
    (waits[id] ? waiting : order).push_back(id);
  }
  call_down_to(0);
  return InOrder(code, order);
}

// A processor looks too few instructions ahead to overlap long sums of products. So several sums,
// and what lies between them, take turns: each time the first whose operands would have arrived.
std::vector<Instruction> WithSumsInterleaved(const std::vector<Instruction>& code) {
  constexpr size_t kOpenAtOnce = 8;
  constexpr int kLatency = 8;  // in instructions, of which two start in a cycle
  struct Chain {
    ScalarId next;
    ScalarId end;
  };
  std::vector<Chain> open;
  std::vector<int> arrival(code.size(), INT32_MAX);
  ScalarIds order;
  const auto place = [&](ScalarId id) {
    const bool is_slow = code[id].op == ScalarOp::kDiv || code[id].op == ScalarOp::kSqrt;
    arrival[id] =
        code[id].is_leaf() ? 0 : static_cast<int>(order.size()) + kLatency * (is_slow ? 3 : 1);
    order.push_back(id);
  };
  const auto start_of = [&](const Chain& chain) {
    auto start = static_cast<int>(order.size());
    for (const ScalarId operand : code[chain.next].used())
      start = std::max(start, arrival[operand]);
    return start;
  };
  const auto close_down_to = [&](size_t count) {
    while (open.size() > count) {
      const auto first = std::ranges::min_element(open, {}, start_of);
      place(first->next++);
      if (first->next == first->end) open.erase(first);
    }
  };
  for (ScalarId id = 0; id < std::ssize(code); ++id) {
    const bool stays = code[id].is_barrier() || code[id].op == ScalarOp::kCall;
    if (stays) close_down_to(0);
    if (stays || code[id].is_leaf()) {
      place(id);
      continue;
    }
    close_down_to(kOpenAtOnce - 1);
    const ScalarId first = id;
    while (id + 1 < std::ssize(code) && AddsATerm(code, id + 1, id)) ++id;
    open.push_back({first, id + 1});
  }
  close_down_to(0);
  return InOrder(code, order);
}

// For each instruction, the one after which it can come.
ScalarIds PlacesForNextValues(const std::vector<Instruction>& code) {
  ScalarIds place(code.size());
  ScalarIds last_read(code.size());
  for (ScalarId id = 0, start_of_block = 0; id < std::ssize(code); ++id) {
    const Instruction& i = code[id];
    if (i.op == ScalarOp::kRepeat || i.op == ScalarOp::kEnd) start_of_block = id;
    place[id] = i.op == ScalarOp::kNext
                    ? std::max({start_of_block, last_read[i.operands[0]], i.operands[1]})
                    : id;
    for (const ScalarId operand : i.used()) last_read[operand] = id;
  }
  return place;
}

std::vector<bool> FindShared(const ItemProgram& program, const std::vector<Instruction>& code) {
  const ScalarIds links = LoopLinks(code);
  std::vector<bool> is_shared(code.size());
  for (ScalarId id = 0; id < std::ssize(code); ++id) {
    const Instruction& i = code[id];
    is_shared[id] =
        i.op == ScalarOp::kLoad
            ? program.inputs[i.target].map.is_uniform()
            : i.op < ScalarOp::kCarried && links[id] < 0 &&
                  std::ranges::all_of(i.used(), [&](ScalarId a) { return is_shared[a]; });
  }
  return is_shared;
}

}  // namespace

LoweredCode Lower(const ItemProgram& program, Items items) {
  LoweredCode lowered = {WithBitOperations(ContractProducts(program))};
  for (Instruction& i : lowered.code) i.is_vector = items != Items::kOne;
  if (items == Items::kOne) lowered = PackIntoVectors(program, lowered.code);
  const std::vector<Instruction> code = WithSumsInterleaved(WithCallsGrouped(lowered.code));
  const ScalarIds place = PlacesForNextValues(code);
  const std::vector<bool> is_shared =
      items == Items::kManyTiles ? FindShared(program, code) : std::vector<bool>(code.size());
  ScalarIds order(code.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](ScalarId id) { return std::pair(!is_shared[id], place[id]); });
  return {InOrder(code, order), static_cast<ScalarId>(std::ranges::count(is_shared, true)),
          std::move(lowered.tables)};
}

}  // namespace cofactor::fusion::x86
