// Chooses the instructions of one item that share a vector.
//
// Like instructions have the same operation and are equally deep in the same node, as the k-th
// terms of all elements of a matrix product are. None of them needs another. Each set of them is
// written in a few ways, along the rows, the columns, or the lanes that an operand has, and the
// cheapest is kept.
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "cofactor/ops/fusion/cpu/passes.h"
#include "cofactor/ops/fusion/cpu/x86/vectors.h"

namespace cofactor::fusion::x86 {
namespace {

std::vector<int> CountReaders(const std::vector<Instruction>& code) {
  std::vector<int> readers(code.size());
  for (const Instruction& i : code) {
    for (const ScalarId operand : i.used()) ++readers[operand];
  }
  return readers;
}

// A long sum of products becomes a partial sum for each lane, and the sum of those.
std::vector<Instruction> WithLongSumsSplit(const std::vector<Instruction>& given, int width) {
  constexpr int kLong = 20;
  const std::vector<int> readers = CountReaders(given);
  ScalarIds next_term(given.size(), -1);
  for (ScalarId id = 0; id < std::ssize(given); ++id) {
    const ScalarId sum = given[id].operands[2];
    if (given[id].op == ScalarOp::kMulAdd && AddsATerm(given, id, sum) &&
        given[sum].step == given[id].step)
      next_term[sum] = id;
  }
  std::vector<int> terms_left(given.size(), 1);
  for (auto id = static_cast<ScalarId>(given.size()); id-- > 0;) {
    if (readers[id] != 1) next_term[id] = -1;
    if (next_term[id] >= 0) terms_left[id] += terms_left[next_term[id]];
  }

  std::vector<Instruction> code;
  ScalarIds position;
  const auto append = [&](const Instruction& i) {
    code.push_back(i);
    return static_cast<ScalarId>(code.size() - 1);
  };
  absl::flat_hash_map<ScalarId, ScalarIds>
      open;  // by the next term: the partial sums, its own first
  for (ScalarId id = 0; id < std::ssize(given); ++id) {
    Instruction i = given[id];
    for (ScalarId& operand : i.used()) operand = position[operand];
    ScalarIds sums;
    if (auto found = open.extract(id)) {
      sums = std::move(found.mapped());
      const bool is_new = std::ssize(sums) < width;
      i.op = is_new ? ScalarOp::kMul : ScalarOp::kMulAdd;
      i.operands[2] = is_new ? -1 : sums[0];
      if (!is_new) sums.erase(sums.begin());
    }
    const bool is_split = !sums.empty() || terms_left[id] >= kLong;
    sums.push_back(append(i));
    for (size_t pair = 0; next_term[id] < 0 && pair + 1 < sums.size(); pair += 2)
      sums.push_back(
          append({.op = ScalarOp::kAdd, .operands = {sums[pair], sums[pair + 1], -1, -1}}));
    position.push_back(sums.back());
    if (is_split && next_term[id] >= 0) open[next_term[id]] = std::move(sums);
  }
  return code;
}

// What like instructions have in common. In this order, each comes after those that it reads.
struct Kind {
  auto operator<=>(const Kind&) const = default;

  int block;  // between barriers
  int step;
  int depth;
  ScalarOp op;
  int target;
  int vector;  // of its output, for a store
};

std::vector<Kind> KindsOf(const std::vector<Instruction>& code, int width) {
  std::vector<Kind> kinds;
  kinds.reserve(code.size());
  for (int block = 0; const Instruction& i : code) {
    Kind kind = {block, i.is_leaf() ? 0 : i.step, 0, i.op, i.target, 0};
    if (i.is_barrier()) kind.block = ++block;
    for (const ScalarId operand : i.used()) {
      const Kind& before = kinds[operand];
      if (before.block == block &&
          std::pair(before.step, before.depth) >= std::pair(kind.step, kind.depth))
        std::tie(kind.step, kind.depth) = std::pair(before.step, before.depth + 1);
    }
    if (!i.has_result())
      std::tie(kind.step, kind.depth, kind.vector) = std::tuple(INT32_MAX, 0, i.element / width);
    if (i.is_barrier()) ++block;
    kinds.push_back(kind);
  }
  return kinds;
}

class Packer {
 public:
  Packer(const ItemProgram& program, const std::vector<Instruction>& code)
      : code_(code), writer_(program, code), readers_(CountReaders(code)) {}

  LoweredCode Run() && {
    const std::vector<Kind> kinds = KindsOf(code_, writer_.width);
    ScalarIds order(code_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](ScalarId id) -> const Kind& { return kinds[id]; });
    for (auto begin = order.begin(), end = begin; begin != order.end(); begin = end) {
      end =
          std::find_if(begin, order.end(), [&](ScalarId id) { return kinds[id] != kinds[*begin]; });
      ScalarIds left(begin, end);
      while (left.size() > 1 && PackSome(left)) {
      }
      for (const ScalarId id : left) writer_.WriteScalar(id);
    }
    return std::move(writer_).Finish();
  }

 private:
  using Packs = std::vector<Lanes>;

  // A way to pack gives each instruction a family, and a lane or −1 for the next free one.
  struct Seat {
    ScalarId family;
    int lane;
  };

  Packs Seated(const ScalarIds& like, absl::FunctionRef<Seat(const Instruction&)> seat_of) const {
    struct Family {
      absl::InlinedVector<size_t, 4> packs;
      std::array<size_t, kMaxLanesInPack> taken = {};
      int members = 0;
    };
    absl::flat_hash_map<ScalarId, Family> families;
    Packs packs;
    for (const ScalarId id : like) {
      auto [name, lane] = seat_of(code_[id]);
      Family& family = families[name];
      if (lane < 0) lane = family.members++ % writer_.width;
      if (family.taken[lane] == family.packs.size()) {
        family.packs.push_back(packs.size());
        packs.emplace_back();
      }
      packs[family.packs[family.taken[lane]++]][lane] = id;
    }
    const int fewest = code_[like[0]].has_result() ? 2 : writer_.width;
    std::erase_if(packs, [&](const Lanes& pack) { return MembersOf(pack) < fewest; });
    return packs;
  }

  static int MembersOf(const Lanes& pack) {
    return kMaxLanesInPack - static_cast<int>(std::ranges::count(pack, -1));
  }

  std::vector<Packs> WaysToPack(const ScalarIds& like) const {
    const Instruction& first = code_[like[0]];
    if (first.op == ScalarOp::kStore || first.op == ScalarOp::kStoreRow)
      return {
          Seated(like, [&](const Instruction& i) { return Seat{0, i.element % writer_.width}; })};
    if (first.is_leaf() || first.op >= ScalarOp::kCarried || first.op == ScalarOp::kCopy) return {};
    std::vector<Packs> ways;
    for (size_t which = first.used().size(); which-- > 0;) {
      ways.push_back(Seated(like, [&](const Instruction& i) {
        const auto holders = writer_.HoldersOf(i.operands[which]);
        return holders.empty() ? Seat{-1, -1} : Seat{holders[0].vector, holders[0].lane};
      }));
      ways.push_back(
          Seated(like, [&](const Instruction& i) { return Seat{i.operands[which], -1}; }));
    }
    ways.push_back(Seated(like, [](const Instruction&) { return Seat{0, -1}; }));
    return ways;
  }

  // What it saves, in instructions that move numbers, to have one of these less. Its readers will
  // be fewer too, or need no moves. The weights are fitted to filters and solvers of 4 to 15
  // states.
  double WorthOfOne(const ScalarIds& like) const {
    double readers = 0;
    for (const ScalarId id : like) readers += std::min(readers_[id], 4);
    return 2 + 0.5 * readers / static_cast<double>(like.size());
  }

  // Takes those that it has packed out of `like`.
  bool PackSome(ScalarIds& like) {
    const double worth = WorthOfOne(like);
    const VectorWriter::Mark start = writer_.mark();
    const std::vector<Packs> ways = WaysToPack(like);
    const Packs* best = nullptr;
    double best_gain = 1;
    for (const Packs& way : ways) {
      double saved = 0;
      for (const Lanes& pack : way) saved += worth * (MembersOf(pack) - 1);
      const auto gain = [&] { return saved - (writer_.cost() - start.cost); };
      for (size_t i = 0; i < way.size() && gain() > best_gain; ++i) {
        writer_.WritePack(way[i]);
        if (i + 1 == way.size() && gain() > best_gain)
          std::tie(best, best_gain) = std::pair(&way, gain());
      }
      writer_.UndoPacks(start);
    }
    if (best == nullptr) return false;
    for (const Lanes& pack : *best) {
      writer_.WritePack(pack);
      for (const ScalarId id : pack) {
        if (id >= 0) is_packed_[id] = true;
      }
    }
    std::erase_if(like, [&](ScalarId id) { return is_packed_[id]; });
    return true;
  }

  const std::vector<Instruction>& code_;
  VectorWriter writer_;
  const std::vector<int> readers_;
  std::vector<bool> is_packed_ = std::vector<bool>(code_.size());
};

// In cycles.
int LatencyOf(const Instruction& i) {
  using enum ScalarOp;
  switch (i.op) {
    case kCall: return 40;
    case kDiv:
    case kSqrt: return 13;
    case kLane: return 10;  // through memory
    case kPermute: return 5;
    default: return i.is_leaf() ? 0 : (i.op <= kNegMulAdd || i.op == kBroadcast ? 4 : 1);
  }
}

// What lies between two barriers waits either for its instructions to be fetched, or for its
// longest chain of results. Vectors shorten the first, and lengthen the second.
double CyclesOf(const std::vector<Instruction>& code) {
  constexpr double kCyclesToFetch = 0.6;
  const std::vector<double> times = TimesRun(code);
  std::vector<int> arrival(code.size());
  double cycles = 0;
  int fetched = 0;
  int longest = 0;
  for (ScalarId id = 0, first = 0; id < std::ssize(code); ++id) {
    const Instruction& i = code[id];
    for (const ScalarId operand : i.used()) {
      if (operand >= first) arrival[id] = std::max(arrival[id], arrival[operand]);
    }
    longest = std::max(longest, arrival[id] += LatencyOf(i));
    fetched += i.is_leaf() || i.op == ScalarOp::kLane ? 0 : 1;
    if (!i.is_barrier() && id + 1 < std::ssize(code)) continue;
    cycles += times[id] * std::max<double>(kCyclesToFetch * fetched, longest);
    first = id;
    fetched = longest = 0;
  }
  return cycles;
}

}  // namespace

LoweredCode PackIntoVectors(const ItemProgram& program, const std::vector<Instruction>& code) {
  const std::vector<Instruction> split = WithLongSumsSplit(code, LanesInPack(program.dtype));
  LoweredCode packed = Packer(program, split).Run();
  if (CyclesOf(packed.code) >= CyclesOf(code)) return {code};
  return packed;
}

}  // namespace cofactor::fusion::x86
