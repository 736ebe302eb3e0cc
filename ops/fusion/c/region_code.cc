#include "cofactor/ops/fusion/c/region_code.h"

#include "absl/strings/ascii.h"
#include "absl/strings/substitute.h"

namespace cofactor::c {
namespace {

using fusion::Instruction;
using enum fusion::ScalarOp;

class RegionWriter {
 public:
  RegionWriter(const fusion::ItemProgram& program, const RegionContext& context, Routines& routines)
      : program_(program),
        context_(context),
        routines_(routines),
        last_uses_(LastUses(program.code)),
        pieces_(program.code.size()),
        slots_(program.code.size(), -1) {
    constexpr int kValuesInPiece = 1000;
    int values = 0;
    for (size_t id = 0; id < pieces_.size(); ++id) {
      pieces_[id] = values / kValuesInPiece;
      values += program.code[id].is_leaf() ? 0 : 1;
    }
  }

  RegionCode Run() && {
    for (ScalarId id = 0; id < std::ssize(program_.code); ++id) {
      const Instruction& i = program_.code[id];
      if (i.is_leaf()) continue;
      if (pieces_[id] == std::ssize(result_.pieces)) result_.pieces.emplace_back(), marked_ = "";
      if (i.op != kStore) Mark(context_.nodes[i.node].Describe());
      result_.pieces.back().Add(routines_.Expand(Statement(id), program_.dtype));
      for (const ScalarId operand : i.used()) {
        if (last_uses_[operand] == id && slots_[operand] >= 0)
          free_slots_.push_back(std::exchange(slots_[operand], -1));
      }
      if (i.has_result() && pieces_[last_uses_[id]] > pieces_[id]) Save(id);
    }
    return std::move(result_);
  }

 private:
  void Mark(std::string node) {
    if (node != marked_) result_.pieces.back().Comment(marked_ = std::move(node));
  }

  void Save(ScalarId id) {
    if (free_slots_.empty()) free_slots_.push_back(result_.saved++);
    slots_[id] = free_slots_.back();
    free_slots_.pop_back();
    result_.pieces.back().Add(absl::StrCat("saved[", slots_[id], "] = v", id, ";"));
  }

  std::string Operand(ScalarId reader, size_t position) const {
    const ScalarId id = program_.code[reader].operands[position];
    if (id < 0) return "";
    const Instruction& i = program_.code[id];
    if (i.op == kConstant) {
      const std::string literal = Literal(i.number, program_.dtype);
      return literal.starts_with('-') ? "(" + literal + ")" : literal;
    }
    if (i.op == kLoad) {
      return absl::StrCat(kInexactTypes.Has(program_.inputs[i.target].dtype) ? "" : "(@T)",
                          context_.inputs[i.target], "[", i.element, "]");
    }
    return pieces_[id] == pieces_[reader] ? absl::StrCat("v", id)
                                          : absl::StrCat("saved[", slots_[id], "]");
  }

  std::string Pattern(const Instruction& i) const {
    switch (i.op) {
      case kAbs: return "fabs@T($0)";
      case kSqrt: return "sqrt@T($0)";
      case kCommonBits: return "common_bits@T($0, $1)";
      case kGetExponent: return "logb@T($0)";
      case kMulByFloorPow2: return "times_power_of_two@T($0, $1)";
      case kCall:
        return absl::AsciiStrToLower(program_.functions[i.target]) +
               (i.used().size() == 1 ? "@T($0)" : "@T($0, $1)");
      default: return std::string(ArithmeticPattern(i.op));
    }
  }

  std::string Statement(ScalarId id) const {
    const Instruction& i = program_.code[id];
    if (i.op == kCheck) {
      return absl::StrCat("if (", Operand(id, 0), " != 0) return ",
                          context_.failure_code(context_.nodes[i.node]), ";");
    }
    if (i.op == kStore) {
      const DType dtype = program_.outputs[i.target].dtype;
      return absl::StrCat(context_.outputs[i.target], "[", i.element, "] = ",
                          kInexactTypes.Has(dtype) ? "" : absl::StrCat("(", TypeName(dtype), ")"),
                          Operand(id, 0), ";");
    }
    return absl::StrCat("const @T v", id, " = ",
                        absl::Substitute(Pattern(i), Operand(id, 0), Operand(id, 1), Operand(id, 2),
                                         Operand(id, 3)),
                        ";");
  }

  const fusion::ItemProgram& program_;
  const RegionContext& context_;
  Routines& routines_;
  const ScalarIds last_uses_;
  std::vector<int> pieces_;     // of each instruction
  std::vector<int64_t> slots_;  // in `saved`
  std::vector<int64_t> free_slots_;
  std::string marked_;  // the node of the last comment
  RegionCode result_;
};

}  // namespace

RegionCode WriteRegion(const fusion::ItemProgram& program, const RegionContext& context,
                       Routines& routines) {
  return RegionWriter(program, context, routines).Run();
}

}  // namespace cofactor::c
