// Runs Bytecode, and has the rest of a LaneCode. Compiled once for each of Highway's targets.
#include "cofactor/ops/fusion/cpu/bytecode.h"
#include "cofactor/ops/fusion/cpu/prefetcher.h"
#include "cofactor/ops/lanes/batch_range.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/fusion/cpu/interpreter.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/lanes/interleave-inl.h"
#include "cofactor/ops/lanes/partial-inl.h"
// clang-format on

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

template <class T, int kBanks>
class TileMachine {
 public:
  static fusion::LaneCode Code() {
    return {.vector_bytes = sizeof(V),
            .banks = kBanks,
            .load = Load,
            .store = Store,
            .interpret = Interpret,
            .exponent = MapVectors<Op::kGetExponent>,
            .ldexp = MapVectors<Op::kMulByFloorPow2>};
  }

 private:
  using Io = Interleaver<T, kBanks>;
  using V = Io::V;
  using Op = fusion::ScalarOp;
  using Slot = V[kBanks];

  TileMachine(const fusion::Bytecode& bytecode, fusion::Tile& tile)
      : bytecode_(bytecode),
        tile_(tile),
        slots_(reinterpret_cast<Slot*>(tile.slots)),
        prefetcher_(tile) {}

  static void Load(const void* items, Index stride, int size, std::byte* slots) {
    Io::Load(static_cast<const T*>(items), stride, size, reinterpret_cast<V*>(slots));
  }
  static void Store(const std::byte* slots, int size, void* items, Index stride) {
    Io::Store(reinterpret_cast<const V*>(slots), size, static_cast<T*>(items), stride);
  }

  template <Op kOp>
  static void MapVectors(const void* const* inputs, void* output, Index count) {
    const typename Io::D d;
    for (Index i = 0; i < count; i += hn::Lanes(d)) {
      const auto operand = [&](int which) HWY_ATTR {
        return cpu::HWY_NAMESPACE::LoadUpTo(d, static_cast<const T*>(inputs[which]) + i, count - i);
      };
      hn::StoreU(kOp == Op::kGetExponent ? hn::GetExponent(operand(0))
                                         : hn::MulByFloorPow2(operand(0), operand(1)),
                 d, static_cast<T*>(output) + i);
    }
  }

  static bool Interpret(const fusion::Bytecode& bytecode, fusion::Tile& tile, bool is_first) {
    TileMachine machine(bytecode, tile);
    for (size_t i = 0; is_first && i < bytecode.constants.size(); ++i)
      std::fill_n(machine.slots_[tile.layout.slots + i], kBanks, Splat<V>(bytecode.constants[i]));
    return machine.Execute(bytecode.code.data(), bytecode.code.data() + bytecode.code.size());
  }

  template <Op kOp>
  static COFACTOR_PORTABLE V Compute(const Slot* slots, const int* operands, int bank) {
    const auto operand = [=](int i) HWY_ATTR { return slots[operands[i]][bank]; };
    const V a = operand(0);
    if constexpr (kOp == Op::kAdd) return a + operand(1);
    if constexpr (kOp == Op::kSub) return a - operand(1);
    if constexpr (kOp == Op::kMul) return a * operand(1);
    if constexpr (kOp == Op::kDiv) return a / operand(1);
    if constexpr (kOp == Op::kNeg) return hn::Neg(a);
    if constexpr (kOp == Op::kAbs) return hn::Abs(a);
    if constexpr (kOp == Op::kSqrt) return hn::Sqrt(a);
    if constexpr (kOp == Op::kIfLess) return hn::IfThenElse(a < operand(1), operand(2), operand(3));
    if constexpr (kOp == Op::kIfEqual)
      return hn::IfThenElse(a == operand(1), operand(2), operand(3));
    if constexpr (kOp == Op::kCommonBits) return hn::And(a, operand(1));
    return a;
  }

  // Each of these runs `count` instructions, and returns the code after them. Stores of vectors may
  // alias anything, so the slots are read before the first.
  template <Op kOp, int kArity>
  static COFACTOR_PORTABLE const int* Map(Slot* slots, int count, const int* code) {
    for (; count > 0; --count, code += 1 + kArity) {
      V results[kBanks];
      for (int bank = 0; bank < kBanks; ++bank) results[bank] = Compute<kOp>(slots, code + 1, bank);
      V* const result = slots[code[0]];
      for (int bank = 0; bank < kBanks; ++bank) result[bank] = results[bank];
    }
    return code;
  }

  static COFACTOR_PORTABLE const int* Sums(Slot* slots, int count, const int* code) {
    for (; count > 0; --count) {
      V* const result = slots[code[0]];
      V sums[kBanks];
      for (int bank = 0; bank < kBanks; ++bank) sums[bank] = slots[code[1]][bank];
      const int* const end = code + 3 + 2 * Index{code[2]};
      for (code += 3; code != end; code += 2) {
        const V* const b = slots[code[1]];
        if (code[0] >= 0) {
          for (int bank = 0; bank < kBanks; ++bank)
            sums[bank] = hn::MulAdd(slots[code[0]][bank], b[bank], sums[bank]);
        } else {
          for (int bank = 0; bank < kBanks; ++bank)
            sums[bank] = hn::NegMulAdd(slots[~code[0]][bank], b[bank], sums[bank]);
        }
      }
      for (int bank = 0; bank < kBanks; ++bank) result[bank] = sums[bank];
    }
    return code;
  }

  bool IsSetAnywhere(int slot) const {
    bool is_set = false;
    for (int bank = 0; bank < kBanks; ++bank) is_set |= AnyLane(slots_[slot][bank] != Splat<V>(0));
    return is_set;
  }

  const int* Calls(int count, int function, const int* code) const {
    Slot* const a = slots_ + bytecode_.slots;
    Slot* const b = a + fusion::kMaxCalls;
    for (int i = 0; i < count; ++i) {
      std::copy_n(slots_[code[3 * i + 1]], kBanks, a[i]);
      std::copy_n(slots_[code[3 * i + 2]], kBanks, b[i]);
    }
    const std::array<const void*, 2> operands = {a, b};
    tile_.layout.functions[function](operands.data(), a, Index{count} * Io::kLanes);
    for (int i = 0; i < count; ++i) std::copy_n(a[i], kBanks, slots_[code[3 * i]]);
    return code + 3 * count;
  }

  const int* MoveRows(bool loads, int count, const int* code) const {
    for (; count > 0; --count, code += 3) {
      V* const row = reinterpret_cast<Slot*>(tile_.cursors[code[1]])[code[2]];
      std::copy_n(loads ? row : slots_[code[0]], kBanks, loads ? slots_[code[0]] : row);
    }
    return code;
  }

  bool Repeat(const fusion::Bytecode::Loop& loop, const int* body) {
    for (int64_t left = loop.rows < 0 ? loop.count : 0;; --left) {
      if (left == 0 && loop.rows >= 0) left = fusion::Tile::NextRows(&tile_, loop.rows);
      if (left == 0 || (loop.condition >= 0 && !IsSetAnywhere(loop.condition))) return true;
      fuel_ -= loop.length + 1;
      if (fuel_ < 0) {
        if (fusion::Tile::MustStop(&tile_)) return false;
        fuel_ = fusion::kFuel;
      }
      if (!Execute(body, body + loop.length)) return false;
      if (loop.rows < 0) continue;
      for (const int place : tile_.layout.loops[loop.rows].places)
        tile_.cursors[place] += tile_.layout.places[place].cursor_step;
    }
  }

  bool Execute(const int* code, const int* end) {
    const Index pace = kBanks == 1 ? 0 : bytecode_.slots_to_prefetch * Index{sizeof(Slot)};
    Slot* const slots = slots_;
    while (code != end) {
      prefetcher_.Fetch(pace);
      const auto op = static_cast<Op>(*code++);
      int count = *code++;
      switch (op) {
        case Op::kAdd: code = Map<Op::kAdd, 2>(slots, count, code); break;
        case Op::kSub: code = Map<Op::kSub, 2>(slots, count, code); break;
        case Op::kMul: code = Map<Op::kMul, 2>(slots, count, code); break;
        case Op::kDiv: code = Map<Op::kDiv, 2>(slots, count, code); break;
        case Op::kMulAdd: code = Sums(slots, count, code); break;
        case Op::kNeg: code = Map<Op::kNeg, 1>(slots, count, code); break;
        case Op::kAbs: code = Map<Op::kAbs, 1>(slots, count, code); break;
        case Op::kSqrt: code = Map<Op::kSqrt, 1>(slots, count, code); break;
        case Op::kIfLess: code = Map<Op::kIfLess, 4>(slots, count, code); break;
        case Op::kIfEqual: code = Map<Op::kIfEqual, 4>(slots, count, code); break;
        case Op::kCommonBits: code = Map<Op::kCommonBits, 2>(slots, count, code); break;
        case Op::kCopy: code = Map<Op::kCopy, 1>(slots, count, code); break;
        case Op::kCall: code = Calls(count, code[0], code + 1); break;
        case Op::kCheck:
          for (; count > 0; --count, code += 2) {
            if (IsSetAnywhere(code[1])) return false;
          }
          break;
        case Op::kRepeat:
          if (!Repeat(bytecode_.loops[count], code)) return false;
          code += bytecode_.loops[count].length;
          break;
        default: code = MoveRows(op == Op::kLoadRow, count, code);
      }
    }
    return true;
  }

  const fusion::Bytecode& bytecode_;
  fusion::Tile& tile_;
  Slot* slots_;
  fusion::Prefetcher prefetcher_;
  int fuel_ = fusion::kFuel;
};

inline fusion::LaneCode SelectLaneCode(DType dtype, bool many_banks) {
  // Narrower vectors fill a tile with more banks.
  constexpr int kBanks = HWY_MAX_BYTES < cpu::kMaxVectorBytes ? 4 : 2;
  if (dtype == kFloat32)
    return many_banks ? TileMachine<float, kBanks>::Code() : TileMachine<float, 1>::Code();
  return many_banks ? TileMachine<double, kBanks>::Code() : TileMachine<double, 1>::Code();
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#if HWY_ONCE
namespace cofactor {

HWY_EXPORT(SelectLaneCode);

fusion::LaneCode fusion::LaneCode::For(DType dtype, bool many_banks) {
  return HWY_DYNAMIC_DISPATCH(SelectLaneCode)(dtype, many_banks);
}

}  // namespace cofactor
#endif
