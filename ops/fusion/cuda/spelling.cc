#include <bit>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/substitute.h"
#include "cofactor/ops/fusion/cuda/source.h"

namespace cofactor::fusion {
namespace {

std::string_view PatternOf(ScalarOp op) {
  using enum ScalarOp;
  switch (op) {
    case kAbs: return "fabs($0)";
    case kSqrt: return "sqrt($0)";
    case kCommonBits: return "scalar::CommonBits($0, $1)";
    case kGetExponent: return "scalar::GetExponent($0)";
    case kMulByFloorPow2: return "scalar::MulByFloorPow2($0, $1)";
    default: return ArithmeticPattern(op);
  }
}

std::string SpellNumber(double number) {
  if (std::isfinite(number)) return absl::StrFormat("%a", number);
  return absl::StrFormat("__longlong_as_double(%#xULL)", std::bit_cast<uint64_t>(number));
}

}  // namespace

std::string_view SpellType(DType dtype) {
  if (dtype == kBool) return "bool";
  if (dtype == kInt32) return "int";
  if (dtype == kInt64) return "Index";
  return RealTypeOf(dtype) == kFloat32 ? "float" : "double";
}

std::string SpellValue(const ItemProgram& program, const Instruction& instruction) {
  const auto name = [&](int operand) { return absl::StrCat("v", instruction.operands[operand]); };
  if (instruction.op == ScalarOp::kConstant) return SpellNumber(instruction.number);
  if (instruction.is_leaf())
    return absl::StrCat("in", instruction.target, "[", instruction.element, "]");
  if (instruction.op == ScalarOp::kCall) {
    return absl::StrCat("functions::", program.functions[instruction.target], "::Apply(", name(0),
                        instruction.used().size() > 1 ? ", " + name(1) : "", ")");
  }
  return absl::Substitute(PatternOf(instruction.op), name(0), name(1), name(2), name(3));
}

}  // namespace cofactor::fusion
