// Writes an item program as a function for x86-64, in the System V convention.
#include <cstring>
#include <list>

#include "absl/container/flat_hash_map.h"
#include "cofactor/ops/fusion/cpu/tile.h"
#include "cofactor/ops/fusion/cpu/x86/registers.h"
#include "cofactor/runtime/tensor/limits.h"

namespace cofactor::fusion {
namespace x86 {
namespace {

// At the start of the scratch space. The temporary values follow it.
struct Header {
  static constexpr int kMaxDepth = kMaxNesting + 9;  // of loops; it also fills a cache line

  std::array<std::array<std::byte, size_t{64} * kMaxCalls>, 2> operands;  // of a run of calls
  std::array<const void*, 2> operand_pointers;
  int64_t fuel;
  std::array<int64_t, kMaxDepth> iterations_left;
};
static_assert(sizeof(Header) % 64 == 0);

constexpr uintptr_t kAlignment = 64;  // of the header

// `slots` is at the bank to work on.
using Function = bool(Tile* tile, std::byte* slots, Header* header, std::byte** cursors,
                      const std::byte* constants, bool is_first);

class FunctionWriter {
 public:
  FunctionWriter(Assembler& out, const LoweredCode& lowered, const TileLayout& layout, Items items,
                 std::string& constants)
      : out_(out),
        lowered_(lowered),
        code_(lowered.code),
        links_(LoopLinks(code_)),
        layout_(layout),
        constants_(constants),
        items_(items),
        registers_(out, lowered, items) {}

  // Returns the bytes of the temporary values.
  int Write() && {
    const std::array kept = {kTemporaries, kConstants, kTile, kCursors, kSlots, kHeader};
    for (const Xbyak::Reg64& r : kept) out_.push(r);
    out_.push(out_.rax);  // which aligns the stack for calls
    out_.mov(kTile, out_.rdi);
    out_.lea(kSlots, out_.ptr[out_.rsi + kBias]);
    out_.mov(kHeader, out_.rdx);
    out_.lea(kTemporaries, out_.ptr[out_.rdx + (sizeof(Header) + kBias)]);
    out_.mov(kCursors, out_.rcx);
    out_.lea(kConstants, out_.ptr[out_.r8 + kBias]);
    Xbyak::Label after_shared;
    out_.test(out_.r9b, out_.r9b);
    out_.jz(after_shared);
    WriteRange(0, lowered_.shared_end);
    if (items_ == Items::kManyTiles && layout_.code.banks == 1) ListLinesToPrefetch();
    registers_.EmptyAll();
    out_.L(after_shared);
    WriteRange(lowered_.shared_end, static_cast<ScalarId>(code_.size()));

    Xbyak::Label done;
    out_.mov(out_.eax, 1);
    out_.L(done);
    out_.vzeroupper();
    out_.pop(out_.rcx);
    for (const Xbyak::Reg64& r : kept | std::views::reverse) out_.pop(r);
    out_.ret();
    out_.L(failed_);
    out_.xor_(out_.eax, out_.eax);
    out_.jmp(done);
    constants_.resize(constants_.size() + 16);  // an operation on bits reads a whole register
    return registers_.temporary_bytes();
  }

 private:
  using Vector = Assembler::Vector;

  struct OpenLoop {
    Xbyak::Label head;
    Xbyak::Label exit;
    int rows = -1;
  };

  Xbyak::Address InHeader(size_t offset) const { return out_.qword[kHeader + offset]; }

  void ListLinesToPrefetch() {
    constexpr int kLineBytes = 64;
    for (int place = 0; place < std::ssize(layout_.places); ++place) {
      for (int offset = 0; offset < layout_.BytesToPrefetch(place); offset += kLineBytes)
        lines_.push_back({Home::kAtCursor, offset, place});
    }
  }

  void WriteRange(ScalarId begin, ScalarId end) {
    for (ScalarId id = begin; id < end; ++id) {
      // Evenly along the program, and one at a time.
      if (open_.empty() && prefetched_ * end < std::ssize(lines_) * id)
        out_.prefetcht1(registers_.AddressOf(lines_[prefetched_++]));
      if (code_[id].op == ScalarOp::kCall) {
        id = WriteCalls(id, end) - 1;
        continue;
      }
      registers_.Begin(id);
      WriteInstruction(id);
      registers_.Finish();
    }
  }

  void WriteInstruction(ScalarId id) {
    using enum ScalarOp;
    const Instruction& i = code_[id];
    const auto [a, b, c, unused] = i.operands;
    switch (i.op) {
      case kConstant: return registers_.SetHome(id, HomeOfConstant(i));
      case kLoad:
      case kLoadRow: return registers_.SetHome(id, HomeOfArgument(i));
      case kStore:
      case kStoreRow:
        Store(HomeOfArgument(i), a);
        if (!registers_.HasHome(a)) registers_.SetHome(a, HomeOfArgument(i));
        return;
      case kCopy:
      case kLast: return void(registers_.ResultFrom(a));
      case kCarried: registers_.ResultFrom(a); return registers_.Spill(id);
      case kNext: registers_.Forget(a); return Store(registers_.HomeOf(a), b);
      case kCheck: out_.TestBits(registers_.InRegister(a)); return out_.jnz(failed_);
      case kRepeat: return BeginLoop(id);
      case kEnd: return EndLoop();
      case kMulAdd:
      case kNegMulAdd: return WriteMulAdd(i.op == kNegMulAdd, a, b, c);
      case kBlend: return WriteBlend(a, b, c);
      case kLane: return registers_.FindLane(id);
      case kBroadcast: {
        const Vector result = registers_.NewResult();
        return out_.Broadcast(result, *registers_.Anywhere(a));
      }
      case kPermute: return WritePermute(a, i.element);
      case kMerge: {
        const Vector x = registers_.InRegister(a);
        const Registers::Source y = registers_.Anywhere(b);
        return out_.Merge(registers_.Result(), x, *y, i.element);
      }
      case kSqrt: {
        const Vector x = registers_.InRegister(a);
        return out_.Sqrt(registers_.Result(), x);
      }
      default: return WriteBinary(i.op, a, b);
    }
  }

  // Equal ones are kept once, and each is aligned to its size.
  Home ConstantOf(const std::string& bytes) {
    const auto [entry, is_new] = known_constants_.try_emplace(bytes);
    if (is_new) {
      constants_.resize((constants_.size() + bytes.size() - 1) / bytes.size() * bytes.size());
      entry->second = static_cast<int>(constants_.size());
      constants_ += bytes;
    }
    return {Home::kConstant, entry->second};
  }

  Home HomeOfConstant(const Instruction& i) {
    std::string bytes;
    for (int lane = 0; std::ssize(bytes) < out_.BytesOf(i.is_vector); ++lane) {
      const double number = i.count > 0 ? lowered_.tables[i.count - 1][lane] : i.number;
      const auto narrow = static_cast<float>(number);
      bytes.append(layout_.dtype == kFloat32 ? reinterpret_cast<const char*>(&narrow)
                                             : reinterpret_cast<const char*>(&number),
                   layout_.number_bytes);
    }
    return ConstantOf(bytes);
  }

  void WritePermute(ScalarId a, int lanes) {
    const int floats = layout_.number_bytes / 4;  // in a number
    std::string order;
    for (int i = 0; i < kMaxLanesInPack; ++i)
      order += static_cast<char>((lanes >> (i / floats * 4) & 15) * floats + i % floats);
    const Vector result = registers_.NewResult();
    const Xbyak::Address in_memory = registers_.AddressOf(ConstantOf(order));
    out_.Permute(result, in_memory, *registers_.Anywhere(a));
  }

  Home HomeOfArgument(const Instruction& i) const {
    const int index = layout_.PlaceOf(i);
    const TileLayout::Place& place = layout_.places[index];
    if (place.first_slot < 0 || place.argument.rows)
      return {Home::kAtCursor, i.element * layout_.slot_bytes, index};
    return {Home::kSlot, (place.first_slot + i.element) * layout_.slot_bytes};
  }

  void Store(const Home& to, ScalarId id) {
    const Vector x = registers_.InRegister(id);
    out_.Store(registers_.AddressOf(to), x);
  }

  // Operations on bits read a whole register from memory, where one item has a single number.
  Registers::Source AsBits(ScalarId id) {
    if (!code_[id].is_vector && code_[id].op != ScalarOp::kConstant) registers_.InRegister(id);
    return registers_.Anywhere(id);
  }

  // Of two factors or terms, makes `a` the one that is in a register, or that has more need of one.
  void PutInRegister(ScalarId& a, ScalarId& b) {
    if (!registers_.IsInRegister(a) &&
        (registers_.IsInRegister(b) || registers_.NextUse(b) < registers_.NextUse(a)))
      std::swap(a, b);
    registers_.InRegister(a);
  }

  void WriteBinary(ScalarOp op, ScalarId a, ScalarId b) {
    using enum ScalarOp;
    const bool on_bits = op == kCommonBits || op == kOtherBits || op == kFlipBits;
    if (op == kAdd || op == kMul || op == kCommonBits || op == kEqualMask) PutInRegister(a, b);
    const Vector x = registers_.InRegister(a);
    const Registers::Source y = on_bits ? AsBits(b) : registers_.Anywhere(b);
    out_.Binary(op, registers_.Result(), x, *y);
  }

  // The instruction overwrites one of its operands, so that should be one that ends here.
  void WriteMulAdd(bool subtracts, ScalarId a, ScalarId b, ScalarId c) {
    using Addend = Assembler::Addend;
    const auto is_spare = [&](ScalarId id) {
      return registers_.IsInRegister(id) && registers_.EndsHere(id);
    };
    const auto write = [&](Addend addend, ScalarId first, ScalarId second, ScalarId third) {
      const Vector y = registers_.InRegister(second);
      const Vector x = registers_.ResultFrom(first);
      out_.MulAdd(subtracts, addend, x, y, *registers_.Anywhere(third));
    };
    PutInRegister(a, b);
    if (!is_spare(c)) {
      if (is_spare(b)) std::swap(a, b);
      if (is_spare(a) && registers_.IsInRegister(b)) return write(Addend::kThird, a, b, c);
      if (is_spare(a) && registers_.IsInRegister(c)) return write(Addend::kSecond, a, c, b);
    }
    write(Addend::kFirst, c, a, b);
  }

  void WriteBlend(ScalarId mask, ScalarId yes, ScalarId no) {
    const Vector if_not = registers_.InRegister(no);
    const Vector chooser =
        out_.has_avx512() ? registers_.ResultFrom(mask) : registers_.InRegister(mask);
    const Registers::Source if_so = AsBits(yes);
    out_.Blend(out_.has_avx512() ? chooser : registers_.Result(), chooser, *if_so, if_not);
  }

  // Makes one call for all neighbours with the same function that need none of one another's
  // results. Returns the instruction after them.
  ScalarId WriteCalls(ScalarId first, ScalarId limit) {
    const int bytes = out_.BytesOf(code_[first].is_vector);
    const auto joins = [&](ScalarId id) {
      return id < std::min(limit, first + kMaxCalls) && CallsTheSame(code_[id], code_[first]) &&
             std::ranges::max(code_[id].used()) < first;
    };
    const auto operand = [&](size_t which, ScalarId call) {
      return out_.ptr[kHeader + which * sizeof(Header::operands[0]) + (call - first) * bytes];
    };
    ScalarId end = first;
    for (; joins(end); ++end) {
      registers_.Begin(end);
      for (size_t which = 0; const ScalarId id : code_[end].used())
        out_.Store(operand(which++, end), registers_.InRegister(id));
      registers_.Finish();
    }
    registers_.EmptyAll();
    out_.lea(out_.rdi, InHeader(offsetof(Header, operand_pointers)));
    out_.mov(out_.rsi, kHeader);
    out_.mov(out_.edx, (end - first) * bytes / layout_.number_bytes);
    out_.Call(layout_.functions[code_[first].target]);
    for (ScalarId id = first; id < end; ++id) {
      registers_.Begin(id);
      out_.Load(registers_.Result(), operand(0, id));
    }
    return end;
  }

  void BeginLoop(ScalarId id) {
    const Instruction& repeat = code_[id];
    const Xbyak::Address left =
        InHeader(offsetof(Header, iterations_left) + open_.size() * sizeof(int64_t));
    OpenLoop& loop = open_.emplace_back();
    loop.rows = layout_.RowLoopOf(repeat);
    registers_.EmptyAll();
    out_.mov(out_.rax, loop.rows < 0 ? repeat.count : 0);
    out_.mov(left, out_.rax);
    out_.L(loop.head);
    out_.sub(left, 1);
    if (loop.rows < 0) {
      out_.js(loop.exit);
    } else {
      Xbyak::Label has_row;
      out_.jns(has_row);
      out_.mov(out_.rdi, kTile);
      out_.mov(out_.esi, loop.rows);
      out_.Call(Tile::NextRows);
      out_.sub(out_.rax, 1);
      out_.js(loop.exit);
      out_.mov(left, out_.rax);
      out_.L(has_row);
    }
    if (repeat.count > 1) WriteStopIfAsked(links_[id] - id);
    if (repeat.used().empty()) return;
    out_.TestBits(registers_.InRegister(repeat.operands[0]));
    out_.jz(loop.exit);
  }

  void WriteStopIfAsked(int instructions) {
    Xbyak::Label go_on;
    out_.sub(InHeader(offsetof(Header, fuel)), instructions);
    out_.jns(go_on);
    out_.mov(InHeader(offsetof(Header, fuel)), kFuel);
    out_.mov(out_.rdi, kTile);
    out_.Call(Tile::MustStop);
    out_.test(out_.al, out_.al);
    out_.jnz(failed_);
    out_.L(go_on);
  }

  void EndLoop() {
    OpenLoop& loop = open_.back();
    registers_.EmptyAll();
    for (const int place : loop.rows < 0 ? std::vector<int>() : layout_.loops[loop.rows].places)
      out_.add(out_.qword[kCursors + place * 8], layout_.places[place].cursor_step);
    out_.jmp(loop.head);
    out_.L(loop.exit);
    open_.pop_back();
  }

  Assembler& out_;
  const LoweredCode& lowered_;
  const std::vector<Instruction>& code_;
  const ScalarIds links_;
  const TileLayout& layout_;
  std::string& constants_;
  absl::flat_hash_map<std::string, int> known_constants_;
  Items items_;
  Registers registers_;
  std::list<OpenLoop> open_;
  Xbyak::Label failed_;
  std::vector<Home> lines_;
  int64_t prefetched_ = 0;
};

class CompiledProgram {
 public:
  CompiledProgram(const LoweredCode& lowered, const TileLayout& layout, Items items)
      : assembler_(MostBytesFor(lowered, layout), layout.dtype,
                   items == Items::kOne ? kPackBytes : layout.code.vector_bytes) {
    std::string constants;
    scratch_bytes =
        sizeof(Header) + FunctionWriter(assembler_, lowered, layout, items, constants).Write();
    assembler_.align(64);
    constants_ = reinterpret_cast<const std::byte*>(assembler_.getCurr());
    assembler_.db(reinterpret_cast<const uint8_t*>(constants.data()), constants.size());
    assembler_.setProtectModeRE();
  }

  bool Run(Tile& tile, bool is_first) const {
    const TileLayout& layout = tile.layout;
    const auto end_of_slots =
        reinterpret_cast<uintptr_t>(tile.slots + Index{layout.slots} * layout.slot_bytes);
    auto* const header = reinterpret_cast<Header*>((end_of_slots + kAlignment - 1) & -kAlignment);
    if (is_first) {
      header->operand_pointers = {header->operands.data(), &header->operands[1]};
      header->fuel = kFuel;
    }
    for (int offset = 0; offset < layout.slot_bytes; offset += assembler_.BytesOf(true)) {
      if (!assembler_.getCode<Function*>()(&tile, tile.slots + offset, header, tile.cursors,
                                           constants_, is_first && offset == 0))
        return false;
    }
    return true;
  }

  size_t scratch_bytes;

 private:
  // Pages that are never written take no memory.
  static size_t MostBytesFor(const LoweredCode& lowered, const TileLayout& layout) {
    return 4096 + 224 * lowered.code.size() + 16 * layout.places.size();
  }

  Assembler assembler_;
  const std::byte* constants_;
};

}  // namespace
}  // namespace x86

bool CanMakeMachineCode() {
  static const bool may_execute = [] {
    try {
      return x86::Assembler(1, kFloat32, 32).setProtectModeRE(false);
    } catch (const Xbyak::Error&) {
      return false;
    }
  }();
  return may_execute && LaneCode::For(kFloat32, false).vector_bytes >= 32;
}

std::optional<TileCode> MachineCode(const ItemProgram& program, const TileLayout& layout,
                                    bool has_many_tiles) {
  try {
    using enum x86::Items;
    const x86::Items items = layout.lanes == 1 ? kOne : (has_many_tiles ? kManyTiles : kOneTile);
    const auto compiled =
        std::make_shared<const x86::CompiledProgram>(x86::Lower(program, items), layout, items);
    return TileCode{[compiled](Tile& tile, bool is_first) { return compiled->Run(tile, is_first); },
                    compiled->scratch_bytes + x86::kAlignment};
  } catch (const Xbyak::Error&) {
    return {};
  }
}

}  // namespace cofactor::fusion
