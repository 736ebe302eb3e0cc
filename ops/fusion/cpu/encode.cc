#include <bit>

#include "cofactor/ops/fusion/cpu/passes.h"
#include "cofactor/ops/fusion/cpu/tile_program.h"
#include "cofactor/ops/lanes/batch_range.h"
#include "cofactor/runtime/graph/builder.h"
#include "cofactor/runtime/session/placement.h"

namespace cofactor::fusion {
namespace {

// The kernel of an elementwise operator for dense vectors.
absl::StatusOr<Kernel> KernelOfFunction(const std::string& name, int arity, DType dtype,
                                        int64_t size) {
  GraphBuilder builder;
  const Value x = builder.Input("x", dtype, {size});
  const Value y = Apply(name, std::vector(arity, x));
  COFACTOR_RETURN_IF_ERROR(builder.status());
  return MakeKernel(builder.graph(), builder.graph().nodes[0], {SpecOf(y.info())}, CpuProvider(),
                    1);
}

// Arguments and constants keep their slots, and the others are reused as soon as they are free.
class Encoder {
 public:
  explicit Encoder(const ItemProgram& program)
      : program_(program),
        code_(GroupLikeInstructions(ContractProducts(program.code))),
        slot_(code_.size(), -1),
        uses_(code_.size()) {
    for (const auto& [arguments, slotted] :
         {std::pair(&program.inputs, &tile_.inputs), {&program.outputs, &tile_.outputs}}) {
      for (const Argument& argument : *arguments) {
        slotted->push_back({argument, std::exchange(tile_.slots, tile_.slots + argument.size)});
        tile_.largest_argument = std::max(tile_.largest_argument, argument.size);
        if (!argument.map.is_uniform()) numbers_of_item_ += argument.size;
      }
    }
    zero_ = NewConstant(-0.0);
    for (size_t id = 0; id < code_.size(); ++id) {
      const Instruction& i = code_[id];
      for (const ScalarId operand : i.used()) ++uses_[operand];
      if (i.op == ScalarOp::kConstant) slot_[id] = NewConstant(i.number);
      if (i.op == ScalarOp::kLoad) slot_[id] = tile_.inputs[i.target].first_slot + i.element;
      if (i.op == ScalarOp::kStore) slot_[id] = tile_.outputs[i.target].first_slot + i.element;
      // A result is worked out where it is to be stored.
      if (i.op == ScalarOp::kStore && slot_[i.operands[0]] < 0) slot_[i.operands[0]] = slot_[id];
    }
    first_temporary_ = tile_.slots;
  }

  absl::StatusOr<TileProgram> Run() && {
    tile_.functions.resize(program_.functions.size());
    for (ScalarId id = 0; id < std::ssize(code_); ++id) {
      const Instruction& i = code_[id];
      if (i.is_leaf() || (i.op == ScalarOp::kStore && slot_[i.operands[0]] == slot_[id])) continue;
      if (i.op == ScalarOp::kCall) COFACTOR_RETURN_IF_ERROR(PrepareFunction(i));
      if (AddsAProduct(i.op) || (i.op == ScalarOp::kMul && NextTerm(id) >= 0)) {
        id = EncodeSum(id);
      } else {
        EncodeOne(id);
      }
    }
    tile_.slots_to_prefetch = (numbers_of_item_ + runs_) / (runs_ + 1);
    return std::move(tile_);
  }

 private:
  int NewConstant(double number) {
    return tile_.constants.emplace_back(tile_.slots++, number).first;
  }

  absl::Status PrepareFunction(const Instruction& call) {
    std::vector<Kernel>& kernels = tile_.functions[call.target];
    while (std::ssize(kernels) < std::bit_width(unsigned{kMaxCalls * kMaxBanks})) {
      const auto size =
          static_cast<int64_t>(cpu::kMaxVectorBytes / SizeOf(program_.dtype) << kernels.size());
      COFACTOR_ASSIGN_OR_RETURN(
          kernels.emplace_back(),
          KernelOfFunction(program_.functions[call.target], static_cast<int>(call.used().size()),
                           program_.dtype, size));
    }
    return absl::OkStatus();
  }

  int Read(ScalarId operand) {
    if (--uses_[operand] == 0 && slot_[operand] >= first_temporary_)
      free_.push_back(slot_[operand]);
    return slot_[operand];
  }

  int Write(ScalarId id) {
    if (slot_[id] >= 0 || !code_[id].has_result()) return slot_[id];
    if (free_.empty()) free_.push_back(tile_.slots++);
    slot_[id] = free_.back();
    free_.pop_back();
    return slot_[id];
  }

  // Calls of one run are made at once, so none may need the result of another.
  void BeginOrExtendRun(ScalarOp op, ScalarId id) {
    const Instruction& i = code_[id];
    bool extends = run_start_ >= 0 && tile_.code[run_header_] == static_cast<int>(op);
    if (extends && op == ScalarOp::kCall) {
      extends =
          tile_.code[run_header_ + 1] < kMaxCalls && tile_.code[run_header_ + 2] == i.target &&
          std::ranges::all_of(
              i.used(),
              [&](ScalarId operand) { return operand < run_start_ || code_[operand].is_leaf(); });
    }
    if (!extends) {
      run_start_ = id;
      ++runs_;
      run_header_ = tile_.code.size();
      tile_.code.insert(tile_.code.end(), {static_cast<int>(op), 0});
      if (op == ScalarOp::kCall) tile_.code.push_back(i.target);
    }
    ++tile_.code[run_header_ + 1];
  }

  void EncodeOne(ScalarId id) {
    const Instruction& i = code_[id];
    BeginOrExtendRun(i.op, id);
    const size_t result = tile_.code.size();
    tile_.code.push_back(0);
    for (const ScalarId operand : i.used()) tile_.code.push_back(Read(operand));
    if (i.op == ScalarOp::kCall && i.used().size() == 1) tile_.code.push_back(zero_);
    tile_.code[result] = Write(id);
  }

  // The instruction that comes next, if all it does with this one is to add a product to it.
  ScalarId NextTerm(ScalarId id) const {
    return id + 1 < std::ssize(code_) && AddsATerm(code_, id + 1, id) && uses_[id] == 1 ? id + 1
                                                                                        : -1;
  }

  // The partial sums stay in registers. Returns the last instruction that it covers.
  ScalarId EncodeSum(ScalarId id) {
    const bool from_zero = code_[id].op == ScalarOp::kMul;
    BeginOrExtendRun(ScalarOp::kMulAdd, id);
    const size_t result = tile_.code.size();
    tile_.code.insert(tile_.code.end(), {0, from_zero ? zero_ : Read(code_[id].operands[2]), 0});
    for (ScalarId term = id; term >= 0; term = NextTerm(id)) {
      id = term;
      const int factor = Read(code_[id].operands[0]);
      tile_.code.push_back(code_[id].op == ScalarOp::kNegMulAdd ? ~factor : factor);
      tile_.code.push_back(Read(code_[id].operands[1]));
      ++tile_.code[result + 2];
    }
    tile_.code[result] = Write(id);
    return id;
  }

  const ItemProgram& program_;
  const std::vector<Instruction> code_;
  TileProgram tile_;
  std::vector<int> slot_;
  std::vector<int> uses_;  // that are still to come
  std::vector<int> free_;
  int zero_;  // −0, which changes no sum
  int first_temporary_;
  int runs_ = 0;
  int64_t numbers_of_item_ = 0;  // in arguments
  ScalarId run_start_ = -1;
  size_t run_header_ = 0;
};

}  // namespace

absl::StatusOr<TileProgram> Encode(const ItemProgram& program) { return Encoder(program).Run(); }

// The banks, two operands of a run of calls, and room to gather an argument.
size_t TileWorkspaceBytes(const TileProgram& program) {
  return size_t{cpu::kMaxVectorBytes} * kMaxBanks *
         (program.slots + 2 * kMaxCalls + program.largest_argument);
}

}  // namespace cofactor::fusion
