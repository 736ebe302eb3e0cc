// Keeps the values of a program in vector registers, as its instructions are written in order. When
// there is none left, the value whose next use is furthest away goes to memory. No value stays in
// one across a call, or the start or end of a loop.
#pragma once

#include <variant>

#include "cofactor/ops/fusion/cpu/x86/assembler.h"
#include "cofactor/ops/fusion/cpu/x86/lower.h"

namespace cofactor::fusion::x86 {

// These hold their pointers throughout, and calls keep them.
inline constexpr Xbyak::Reg64 kTemporaries(Xbyak::Operand::RBX);
inline constexpr Xbyak::Reg64 kConstants(Xbyak::Operand::RBP);
inline constexpr Xbyak::Reg64 kTile(Xbyak::Operand::R12);
inline constexpr Xbyak::Reg64 kCursors(Xbyak::Operand::R13);
inline constexpr Xbyak::Reg64 kSlots(Xbyak::Operand::R14);
inline constexpr Xbyak::Reg64 kHeader(Xbyak::Operand::R15);
// A pointer to numbers points this far in, so that more displacements fit one byte.
inline constexpr int kBias = 128;

// Where a value is in memory.
struct Home {
  enum Space { kNowhere, kTemporary, kConstant, kSlot, kAtCursor };

  Space space = kNowhere;
  int offset = 0;
  int cursor = 0;
};

class Registers {
 public:
  using Vector = Assembler::Vector;

  // A register or an address.
  struct Source {
    const Xbyak::Operand& operator*() const {
      return *std::visit([](const Xbyak::Operand& x) { return &x; }, where);
    }
    std::variant<Vector, Xbyak::Address> where;
  };

  Registers(Assembler& out, const LoweredCode& lowered, Items items)
      : out_(out),
        has_windows_(items == Items::kOne),
        code_(lowered.code),
        last_use_(LastUses(code_)),
        values_(code_.size()),
        holders_(out.registers(), -1) {
    for (auto id = static_cast<ScalarId>(code_.size()); id-- > 0;) {
      for (const ScalarId operand : code_[id].used()) values_[operand].uses.push_back(id);
      if (id < lowered.shared_end && last_use_[id] >= lowered.shared_end) last_use_[id] = kNever;
      if (const ScalarId vector = VectorWith(id); vector >= 0)
        last_use_[vector] = std::max(last_use_[vector], last_use_[id]);
    }
  }

  int temporary_bytes() const { return temporary_bytes_; }

  bool IsInRegister(ScalarId id) const { return values_[id].in_register >= 0; }
  bool EndsHere(ScalarId id) const { return last_use_[id] == position_; }
  bool HasHome(ScalarId id) const { return values_[id].home.space != Home::kNowhere; }
  const Home& HomeOf(ScalarId id) const { return values_[id].home; }
  void SetHome(ScalarId id, Home home) { values_[id].home = home; }
  ScalarId NextUse(ScalarId id) const {
    return values_[id].uses.empty() ? kNever : values_[id].uses.back();
  }

  // The registers of its operands stay theirs until Finish.
  void Begin(ScalarId id) {
    position_ = id;
    for (const ScalarId operand : code_[id].used()) {
      auto& uses = values_[operand].uses;
      while (!uses.empty() && uses.back() <= id) uses.pop_back();
    }
  }

  void Finish() {
    for (const ScalarId operand : code_[position_].used()) {
      if (EndsHere(operand)) Release(operand);
    }
    for (ScalarId id = 0; code_[position_].op == ScalarOp::kEnd && id < position_; ++id) {
      if (EndsHere(id)) Release(id);
    }
  }

  Vector InRegister(ScalarId id) {
    if (!IsInRegister(id)) {
      const int index = FreeRegister();
      out_.Load(out_.Register(index, code_[id].is_vector), AddressOf(values_[id].home));
      Assign(id, index);
    }
    return out_.Register(values_[id].in_register, code_[id].is_vector);
  }

  // It must be the last operand that is asked for, since others may take the register of its
  // address.
  Source Anywhere(ScalarId id) {
    if (IsInRegister(id)) return {InRegister(id)};
    return {AddressOf(values_[id].home)};
  }

  // For the result of the current instruction, once its operands have been asked for. It may be the
  // register of one that ends here.
  Vector Result() {
    for (const ScalarId operand : code_[position_].used()) {
      if (IsInRegister(operand) && EndsHere(operand)) return TakeOver(operand);
    }
    return NewResult();
  }

  // The same, but never the register of an operand.
  Vector NewResult() {
    Assign(position_, FreeRegister());
    return InRegister(position_);
  }

  // The same, for an instruction that overwrites an operand: the register starts with that. Call it
  // after InRegister and before Anywhere.
  Vector ResultFrom(ScalarId operand) {
    if (IsInRegister(operand) && EndsHere(operand) &&
        std::ranges::count(code_[position_].used(), operand) == 1)
      return TakeOver(operand);
    const Vector result = NewResult();
    IsInRegister(operand) ? out_.Copy(result, InRegister(operand))
                          : out_.Load(result, AddressOf(values_[operand].home));
    return result;
  }

  // Gives a value a place of its own in memory, and puts it there.
  void Spill(ScalarId id) {
    std::vector<int>& free = FreeTemporariesFor(id);
    if (free.empty()) {
      temporary_bytes_ += out_.BytesOf(true);
      for (int back = 0; back < out_.BytesOf(true);)
        free.push_back(temporary_bytes_ - (back += out_.BytesOf(code_[id].is_vector)));
    }
    values_[id].home = {Home::kTemporary, free.back()};
    free.pop_back();
    out_.Store(AddressOf(values_[id].home), InRegister(id));
  }

  // The number in a lane is read from the home of its vector, which lives as long as it does.
  void FindLane(ScalarId id) {
    const ScalarId vector = VectorWith(id);
    if (!HasHome(vector)) Spill(vector);
    values_[id].home = HomeOf(vector);
    values_[id].home.offset += code_[id].element * out_.BytesOf(false);
  }

  // Forgets that a value is in a register.
  void Forget(ScalarId id) {
    if (IsInRegister(id)) holders_[std::exchange(values_[id].in_register, -1)] = -1;
  }

  void EmptyAll() {
    for (const ScalarId holder : holders_) {
      if (holder >= 0) Evict(holder);
    }
    for (Pointer& pointer : pointers_) pointer.window = {};
  }

  Xbyak::Address AddressOf(const Home& home) {
    const Window window = {home.space, home.cursor, has_windows_ ? home.offset / kWindowBytes : 0};
    if (home.space == Home::kAtCursor || (window.index > 0 && IsWorthARegister(window)))
      return out_.ptr[RegisterFor(window) + (home.offset - window.index * kWindowBytes - kBias)];
    return out_.ptr[BaseOf(home.space) + (home.offset - kBias)];
  }

 private:
  static constexpr ScalarId kNever = INT32_MAX;

  struct ValueState {
    absl::InlinedVector<ScalarId, 4> uses;  // that are still to come, the next last
    int in_register = -1;
    Home home;
  };

  // The part of a space that a displacement of one byte reaches. A long program for one item takes
  // as long as its bytes take to fetch, so the windows in use get the spare general registers.
  static constexpr int kWindowBytes = 2 * kBias;
  struct Window {
    bool operator==(const Window&) const = default;

    Home::Space space = Home::kNowhere;
    int cursor = 0;
    int index = 0;
  };
  struct Pointer {
    int index;  // of the register
    Window window = {};
  };

  void Assign(ScalarId id, int index) { holders_[values_[id].in_register = index] = id; }

  Vector TakeOver(ScalarId operand) {
    Assign(position_, std::exchange(values_[operand].in_register, -1));
    return InRegister(position_);
  }

  void Evict(ScalarId id) {
    if (!HasHome(id)) Spill(id);
    Forget(id);
  }

  void Release(ScalarId id) {
    Forget(id);
    const Home home = std::exchange(values_[id].home, {});
    if (const ScalarId vector = VectorWith(id); vector >= 0) {
      if (EndsHere(vector)) Release(vector);
    } else if (home.space == Home::kTemporary) {
      FreeTemporariesFor(id).push_back(home.offset);
    }
  }

  // −1 unless it is a lane.
  ScalarId VectorWith(ScalarId id) const {
    return code_[id].op == ScalarOp::kLane ? code_[id].operands[0] : -1;
  }

  std::vector<int>& FreeTemporariesFor(ScalarId id) {
    return code_[id].is_vector ? free_vectors_ : free_numbers_;
  }

  int FreeRegister() {
    if (const auto free = std::ranges::find(holders_, -1); free != holders_.end())
      return static_cast<int>(free - holders_.begin());
    // A value that is in memory already costs no store, so it may be needed a little sooner.
    const auto distance = [&](ScalarId id) {
      if (id == position_ || std::ranges::count(code_[position_].used(), id) > 0)
        return int64_t{-1};
      return int64_t{NextUse(id) - position_} * (HasHome(id) ? 2 : 1);
    };
    const auto victim = std::ranges::max_element(holders_, {}, distance);
    Evict(*victim);
    return static_cast<int>(victim - holders_.begin());
  }

  static Xbyak::Reg64 BaseOf(Home::Space space) {
    return space == Home::kTemporary ? kTemporaries
                                     : (space == Home::kConstant ? kConstants : kSlots);
  }

  // If it has one, or was needed only a moment ago.
  bool IsWorthARegister(const Window& window) {
    if (std::ranges::count(pointers_, window, &Pointer::window) > 0 ||
        std::ranges::count(missed_, window) > 0)
      return true;
    std::shift_right(missed_.begin(), missed_.end(), 1);
    missed_[0] = window;
    return false;
  }

  Xbyak::Reg64 RegisterFor(const Window& window) {
    auto* pointer = std::ranges::find(pointers_, window, &Pointer::window);
    if (pointer == pointers_.end()) {
      (--pointer)->window = window;
      const Xbyak::Reg64 target(pointer->index);
      const int offset = window.index * kWindowBytes;
      if (window.space == Home::kAtCursor) {
        out_.mov(target, out_.ptr[kCursors + window.cursor * 8]);
        out_.sub(target, -(offset + kBias));
      } else {
        out_.lea(target, out_.ptr[BaseOf(window.space) + offset]);
      }
    }
    std::rotate(pointers_.begin(), pointer, pointer + 1);
    return Xbyak::Reg64(pointers_[0].index);
  }

  Assembler& out_;
  bool has_windows_;
  const std::vector<Instruction>& code_;
  ScalarIds last_use_;
  std::vector<ValueState> values_;
  ScalarIds holders_;  // of each register, or −1
  ScalarId position_ = 0;
  std::vector<int> free_vectors_;
  std::vector<int> free_numbers_;
  int temporary_bytes_ = 0;
  // The latest used comes first.
  std::array<Pointer, 8> pointers_ = {{{Xbyak::Operand::RCX},
                                       {Xbyak::Operand::RDX},
                                       {Xbyak::Operand::RSI},
                                       {Xbyak::Operand::RDI},
                                       {Xbyak::Operand::R8},
                                       {Xbyak::Operand::R9},
                                       {Xbyak::Operand::R10},
                                       {Xbyak::Operand::R11}}};
  std::array<Window, 4> missed_;
};

}  // namespace cofactor::fusion::x86
