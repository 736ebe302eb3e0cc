// Runs a TileProgram. Compiled once for each of Highway's targets.
#include <bit>

#include "cofactor/ops/fusion/cpu/prefetcher.h"
#include "cofactor/ops/fusion/cpu/tile_program.h"
#include "cofactor/ops/lanes/batch_range.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/fusion/cpu/interpreter.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/lanes/interleave-inl.h"
// clang-format on

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

template <class T, int kBanks>
class TileMachine {
 public:
  static absl::Status Run(const fusion::TileProgram& program, const KernelArgs& args, Index begin,
                          Index end, std::byte* workspace) {
    const TileMachine machine(program, args, reinterpret_cast<V*>(workspace));
    machine.LoadWhatIsUniform();
    for (Index first = begin; first < end; first += kLanes) {
      const auto count = static_cast<int>(std::min(kLanes, end - first));
      machine.LoadItems(first, count);
      COFACTOR_RETURN_IF_ERROR(machine.Execute(first));
      machine.StoreItems(first, count);
    }
    return absl::OkStatus();
  }

 private:
  using Io = Interleaver<T, kBanks>;
  using V = Io::V;
  using Op = fusion::ScalarOp;
  using Slot = V[kBanks];
  static constexpr Index kLanes = Io::kLanes;
  static constexpr int kCallVectors =
      fusion::kMaxCalls * fusion::kMaxBanks * cpu::kMaxVectorBytes / sizeof(V);

  TileMachine(const fusion::TileProgram& program, const KernelArgs& args, V* memory)
      : program_(program),
        args_(args),
        calls_(memory),
        slots_(reinterpret_cast<Slot*>(calls_ + 2 * kCallVectors)),
        staging_(reinterpret_cast<T*>(slots_ + program.slots)) {}

  static void CopyNumbers(const void* data, DType dtype, Index first, Index count, T* to) {
    if (dtype == kBool)
      return void(std::copy_n(static_cast<const uint8_t*>(data) + first, count, to));
    dtype == kInt32 ? std::copy_n(static_cast<const int*>(data) + first, count, to)
                    : std::copy_n(static_cast<const T*>(data) + first, count, to);
  }

  void Broadcast(T number, int slot) const { std::fill_n(slots_[slot], kBanks, Splat<V>(number)); }

  void LoadWhatIsUniform() const {
    std::fill_n(calls_, 2 * kCallVectors, Splat<V>(1));
    for (const auto& [slot, number] : program_.constants) Broadcast(static_cast<T>(number), slot);
    for (size_t i = 0; i < program_.inputs.size(); ++i) {
      const auto& [argument, slot] = program_.inputs[i];
      if (!argument.map.is_uniform()) continue;
      CopyNumbers(args_.inputs[i], argument.dtype, 0, argument.size, staging_);
      for (int e = 0; e < argument.size; ++e) Broadcast(staging_[e], slot + e);
    }
  }

  // Lanes past the end repeat the last item, so that they fail no check of their own.
  void LoadItems(Index first, int count) const {
    for (size_t i = 0; i < program_.inputs.size(); ++i) {
      const auto& [argument, slot] = program_.inputs[i];
      if (argument.map.is_uniform()) continue;
      const Index offset = first * argument.size;
      const bool direct = kInexactTypes.Has(argument.dtype) && count == kLanes;
      if (!direct) {
        CopyNumbers(args_.inputs[i], argument.dtype, offset, count * argument.size, staging_);
        for (Index lane = count; lane < kLanes; ++lane)
          std::copy_n(staging_ + (count - 1) * argument.size, argument.size,
                      staging_ + lane * argument.size);
      }
      Io::Load(direct ? args_.in<T>(i) + offset : staging_, argument.size, slots_[slot]);
    }
  }

  void StoreItems(Index first, int count) const {
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      const auto& [argument, slot] = program_.outputs[i];
      const Index offset = first * argument.size;
      if (kInexactTypes.Has(argument.dtype)) {
        Io::StoreFirst(count, slots_[slot], argument.size, staging_, args_.out<T>(i) + offset);
        continue;
      }
      Io::Store(slots_[slot], argument.size, staging_);
      argument.dtype == kBool
          ? void(std::copy_n(staging_, count * argument.size, args_.out<bool>(i) + offset))
          : void(std::copy_n(staging_, count * argument.size, args_.out<int>(i) + offset));
    }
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
    if constexpr (kOp == Op::kGetExponent) return hn::GetExponent(a);
    if constexpr (kOp == Op::kMulByFloorPow2) return hn::MulByFloorPow2(a, operand(1));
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

  const int* Checks(int count, const int* code) const {
    for (; count > 0; --count, code += 2) {
      for (int bank = 0; bank < kBanks; ++bank) {
        if (AnyLane(slots_[code[1]][bank] != Splat<V>(0))) args_.failures.Report(0, 0);
      }
    }
    return code;
  }

  absl::Status Calls(int count, int function, const int* code) const {
    const std::array<void*, 3> operands = {calls_, calls_ + kCallVectors, calls_};
    const size_t widest_vectors = (count * kBanks * sizeof(V) - 1) / cpu::kMaxVectorBytes;
    const int size_class = std::bit_width(widest_vectors);
    for (int i = 0; i < count * kBanks; ++i) {
      calls_[i] = slots_[code[i / kBanks * 3 + 1]][i % kBanks];
      calls_[kCallVectors + i] = slots_[code[i / kBanks * 3 + 2]][i % kBanks];
    }
    // What is left there from other calls could be slow to compute with.
    std::fill(calls_ + count * kBanks, calls_ + (cpu::kMaxVectorBytes / sizeof(V) << size_class),
              Splat<V>(1));
    COFACTOR_RETURN_IF_ERROR(program_.functions[function][size_class].run(
        {operands.data(), &operands[2], nullptr, nullptr, args_.stream, {}}));
    for (int i = 0; i < count * kBanks; ++i) slots_[code[i / kBanks * 3]][i % kBanks] = calls_[i];
    return absl::OkStatus();
  }

  absl::Status Execute(Index first) const {
    fusion::Prefetcher prefetcher(program_, args_, first, kLanes);
    const Index pace = kBanks == 1 ? 0 : program_.slots_to_prefetch * Index{sizeof(Slot)};
    Slot* const slots = slots_;
    const int* const end = program_.code.data() + program_.code.size();
    for (const int* code = program_.code.data(); code != end;) {
      prefetcher.Fetch(pace);
      const auto op = static_cast<Op>(*code++);
      const int count = *code++;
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
        case Op::kGetExponent: code = Map<Op::kGetExponent, 1>(slots, count, code); break;
        case Op::kMulByFloorPow2: code = Map<Op::kMulByFloorPow2, 2>(slots, count, code); break;
        case Op::kStore: code = Map<Op::kStore, 1>(slots, count, code); break;
        case Op::kCheck: code = Checks(count, code); break;
        default: COFACTOR_RETURN_IF_ERROR(Calls(count, code[0], code + 1)); code += 1 + 3 * count;
      }
    }
    return absl::OkStatus();
  }

  const fusion::TileProgram& program_;
  const KernelArgs& args_;
  V* calls_;
  Slot* slots_;
  T* staging_;
};

inline fusion::TileRange SelectTileMachine(DType dtype, int banks) {
  // Narrower vectors fill a tile with more banks.
  constexpr int kBanks = fusion::kMaxBanks * (HWY_MAX_BYTES < cpu::kMaxVectorBytes ? 2 : 1);
  if (dtype == kFloat32)
    return banks == 1 ? TileMachine<float, 1>::Run : TileMachine<float, kBanks>::Run;
  return banks == 1 ? TileMachine<double, 1>::Run : TileMachine<double, kBanks>::Run;
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#if HWY_ONCE
namespace cofactor {

HWY_EXPORT(SelectTileMachine);

fusion::TileRange fusion::TileInterpreter(DType dtype, int banks) {
  return HWY_DYNAMIC_DISPATCH(SelectTileMachine)(dtype, banks);
}

}  // namespace cofactor
#endif
