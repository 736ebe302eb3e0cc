// Runs a TileProgram. Compiled once for each of Highway's targets.
#include <bit>

#include "cofactor/ops/fusion/cpu/tile_program.h"
#include "cofactor/ops/linalg/cpu/batch_range.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/fusion/cpu/interpreter.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/linalg/cpu/interleave-inl.h"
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
    for (Index first = begin; first < end; first += kBanks * kLanes) {
      for (int bank = 0; bank < kBanks; ++bank) machine.LoadItems(bank, first + bank * kLanes, end);
      COFACTOR_RETURN_IF_ERROR(machine.Execute());
      for (int bank = 0; bank < kBanks; ++bank)
        machine.StoreItems(bank, first + bank * kLanes, end);
    }
    return absl::OkStatus();
  }

 private:
  using Io = Interleaver<T>;
  using V = Io::V;
  using Op = fusion::ScalarOp;
  static constexpr Index kLanes = Io::kLanes;
  static constexpr int kCallVectors =
      fusion::kMaxCalls * fusion::kMaxBanks * cpu::kMaxVectorBytes / sizeof(V);

  TileMachine(const fusion::TileProgram& program, const KernelArgs& args, V* memory)
      : program_(program),
        args_(args),
        calls_(memory),
        banks_(calls_ + 2 * kCallVectors),
        staging_(reinterpret_cast<T*>(Bank(kBanks))) {}

  V* Bank(int bank) const { return banks_ + Index{bank} * program_.slots; }

  static T NumberAt(const void* data, DType dtype, Index i) {
    if (dtype == kBool) return static_cast<const bool*>(data)[i];
    return dtype == kInt32 ? static_cast<T>(static_cast<const int*>(data)[i])
                           : static_cast<const T*>(data)[i];
  }

  void LoadWhatIsUniform() const {
    std::fill_n(calls_, 2 * kCallVectors, Splat<V>(1));
    for (int bank = 0; bank < kBanks; ++bank) {
      for (const auto& [slot, number] : program_.constants) Bank(bank)[slot] = Splat<V>(number);
      for (size_t i = 0; i < program_.inputs.size(); ++i) {
        const auto& [port, slot] = program_.inputs[i];
        for (int e = 0; port.map.is_uniform() && e < port.size; ++e)
          Bank(bank)[slot + e] = Splat<V>(NumberAt(args_.inputs[i], port.dtype, e));
      }
    }
  }

  // Lanes past the end repeat the last item, so that they fail no check of their own.
  void LoadItems(int bank, Index first, Index end) const {
    for (size_t i = 0; i < program_.inputs.size(); ++i) {
      const auto& [port, slot] = program_.inputs[i];
      if (port.map.is_uniform()) continue;
      const bool direct = kInexactTypes.Has(port.dtype) && first + kLanes <= end;
      for (Index lane = 0; !direct && lane < kLanes; ++lane) {
        T* const item = staging_ + lane * port.size;
        if (lane > 0 && first + lane >= end) {
          std::copy_n(item - port.size, port.size, item);
          continue;
        }
        for (int e = 0; e < port.size; ++e)
          item[e] = NumberAt(args_.inputs[i], port.dtype,
                             std::min(first + lane, end - 1) * port.size + e);
      }
      Io::Load(direct ? args_.in<T>(i) + first * port.size : staging_, port.size,
               Bank(bank) + slot);
    }
  }

  void StoreItems(int bank, Index first, Index end) const {
    const auto count = static_cast<int>(std::min(kLanes, end - first));
    for (size_t i = 0; count > 0 && i < program_.outputs.size(); ++i) {
      const auto& [port, slot] = program_.outputs[i];
      const Index offset = first * port.size;
      if (kInexactTypes.Has(port.dtype)) {
        Io::StoreFirst(count, Bank(bank) + slot, port.size, staging_, args_.out<T>(i) + offset);
        continue;
      }
      Io::Store(Bank(bank) + slot, port.size, staging_);
      port.dtype == kBool
          ? void(std::copy_n(staging_, count * port.size, args_.out<bool>(i) + offset))
          : void(std::copy_n(staging_, count * port.size, args_.out<int>(i) + offset));
    }
  }

  template <Op kOp>
  static COFACTOR_PORTABLE V Compute(const V* slots, const int* operands) {
    const V a = slots[operands[0]];
    if constexpr (kOp == Op::kAdd) return a + slots[operands[1]];
    if constexpr (kOp == Op::kSub) return a - slots[operands[1]];
    if constexpr (kOp == Op::kMul) return a * slots[operands[1]];
    if constexpr (kOp == Op::kDiv) return a / slots[operands[1]];
    if constexpr (kOp == Op::kNeg) return hn::Neg(a);
    if constexpr (kOp == Op::kAbs) return hn::Abs(a);
    if constexpr (kOp == Op::kSqrt) return hn::Sqrt(a);
    if constexpr (kOp == Op::kIfLess)
      return hn::IfThenElse(a < slots[operands[1]], slots[operands[2]], slots[operands[3]]);
    if constexpr (kOp == Op::kIfEqual)
      return hn::IfThenElse(a == slots[operands[1]], slots[operands[2]], slots[operands[3]]);
    if constexpr (kOp == Op::kCommonBits) return hn::And(a, slots[operands[1]]);
    if constexpr (kOp == Op::kGetExponent) return hn::GetExponent(a);
    if constexpr (kOp == Op::kMulByFloorPow2) return hn::MulByFloorPow2(a, slots[operands[1]]);
    return a;
  }

  // Each of these runs `count` instructions, and returns the code after them. Stores of vectors may
  // alias anything, so the slots are read before the first.
  template <Op kOp, int kArity>
  static COFACTOR_PORTABLE const int* Map(V* banks, Index stride, int count, const int* code) {
    for (; count > 0; --count, code += 1 + kArity) {
      V results[kBanks];
      for (int bank = 0; bank < kBanks; ++bank)
        results[bank] = Compute<kOp>(banks + bank * stride, code + 1);
      V* const result = banks + code[0];
      for (int bank = 0; bank < kBanks; ++bank) result[bank * stride] = results[bank];
    }
    return code;
  }

  template <bool kSubtracts>
  static COFACTOR_PORTABLE const int* Sums(V* banks, Index stride, int count, const int* code) {
    for (; count > 0; --count) {
      V* const result = banks + code[0];
      V sums[kBanks];
      for (int bank = 0; bank < kBanks; ++bank) sums[bank] = banks[bank * stride + code[1]];
      const int* const end = code + 3 + 2 * Index{code[2]};
      for (code += 3; code != end; code += 2) {
        for (int bank = 0; bank < kBanks; ++bank) {
          const V* const slots = banks + bank * stride;
          sums[bank] = kSubtracts ? hn::NegMulAdd(slots[code[0]], slots[code[1]], sums[bank])
                                  : hn::MulAdd(slots[code[0]], slots[code[1]], sums[bank]);
        }
      }
      for (int bank = 0; bank < kBanks; ++bank) result[bank * stride] = sums[bank];
    }
    return code;
  }

  const int* Checks(int count, const int* code) const {
    for (; count > 0; --count, code += 2) {
      for (int bank = 0; bank < kBanks; ++bank) {
        if (AnyLane(Bank(bank)[code[1]] != Splat<V>(0))) args_.failures.Report(0, 0);
      }
    }
    return code;
  }

  absl::Status Calls(int count, int function, const int* code) const {
    const std::array<void*, 3> operands = {calls_, calls_ + kCallVectors, calls_};
    const size_t widest_vectors = (count * kBanks * sizeof(V) - 1) / cpu::kMaxVectorBytes;
    const int level = std::bit_width(widest_vectors);
    for (int i = 0; i < count * kBanks; ++i) {
      calls_[i] = Bank(i % kBanks)[code[i / kBanks * 3 + 1]];
      calls_[kCallVectors + i] = Bank(i % kBanks)[code[i / kBanks * 3 + 2]];
    }
    // What is left there from other calls could be slow to compute with.
    std::fill(calls_ + count * kBanks, calls_ + (cpu::kMaxVectorBytes / sizeof(V) << level),
              Splat<V>(1));
    COFACTOR_RETURN_IF_ERROR(program_.functions[function][level].run(
        {operands.data(), &operands[2], nullptr, nullptr, args_.stream, {}}));
    for (int i = 0; i < count * kBanks; ++i) Bank(i % kBanks)[code[i / kBanks * 3]] = calls_[i];
    return absl::OkStatus();
  }

  absl::Status Execute() const {
    V* const banks = banks_;
    const Index stride = program_.slots;
    const int* const end = program_.code.data() + program_.code.size();
    for (const int* code = program_.code.data(); code != end;) {
      const auto op = static_cast<Op>(*code++);
      const int count = *code++;
      switch (op) {
        case Op::kAdd: code = Map<Op::kAdd, 2>(banks, stride, count, code); break;
        case Op::kSub: code = Map<Op::kSub, 2>(banks, stride, count, code); break;
        case Op::kMul: code = Map<Op::kMul, 2>(banks, stride, count, code); break;
        case Op::kDiv: code = Map<Op::kDiv, 2>(banks, stride, count, code); break;
        case Op::kMulAdd: code = Sums<false>(banks, stride, count, code); break;
        case Op::kNegMulAdd: code = Sums<true>(banks, stride, count, code); break;
        case Op::kNeg: code = Map<Op::kNeg, 1>(banks, stride, count, code); break;
        case Op::kAbs: code = Map<Op::kAbs, 1>(banks, stride, count, code); break;
        case Op::kSqrt: code = Map<Op::kSqrt, 1>(banks, stride, count, code); break;
        case Op::kIfLess: code = Map<Op::kIfLess, 4>(banks, stride, count, code); break;
        case Op::kIfEqual: code = Map<Op::kIfEqual, 4>(banks, stride, count, code); break;
        case Op::kCommonBits: code = Map<Op::kCommonBits, 2>(banks, stride, count, code); break;
        case Op::kGetExponent: code = Map<Op::kGetExponent, 1>(banks, stride, count, code); break;
        case Op::kMulByFloorPow2:
          code = Map<Op::kMulByFloorPow2, 2>(banks, stride, count, code);
          break;
        case Op::kStore: code = Map<Op::kStore, 1>(banks, stride, count, code); break;
        case Op::kCheck: code = Checks(count, code); break;
        default: COFACTOR_RETURN_IF_ERROR(Calls(count, code[0], code + 1)); code += 1 + 3 * count;
      }
    }
    return absl::OkStatus();
  }

  const fusion::TileProgram& program_;
  const KernelArgs& args_;
  V* calls_;
  V* banks_;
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
