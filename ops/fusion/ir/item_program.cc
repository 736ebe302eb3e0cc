// The printer and the checker.
#include "cofactor/ops/fusion/ir/item_program.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cofactor/ops/elementwise/rules.h"

namespace cofactor::fusion {
namespace {

// In the order of ScalarOp. # stands for each operand in turn.
constexpr std::array<std::string_view, 19> kPatterns = {"",
                                                        "",
                                                        "# + #",
                                                        "# - #",
                                                        "# * #",
                                                        "# / #",
                                                        "# * # + #",
                                                        "-(# * #) + #",
                                                        "-#",
                                                        "abs(#)",
                                                        "sqrt(#)",
                                                        "# < # ? # : #",
                                                        "# == # ? # : #",
                                                        "common_bits(#, #)",
                                                        "exponent(#)",
                                                        "ldexp(#, #)",
                                                        "",
                                                        "#",
                                                        "check # == 0"};
static_assert(kPatterns.size() == static_cast<size_t>(ScalarOp::kCheck) + 1);

std::string_view PatternOf(const Instruction& i) {
  if (i.op != ScalarOp::kCall) return kPatterns[static_cast<int>(i.op)];
  return i.used().size() == 2 ? "(#, #)" : "(#)";
}

std::string Spell(const ItemProgram& program, const Instruction& i) {
  using enum ScalarOp;
  if (i.op == kConstant)
    return absl::StrFormat("%.*g", program.dtype == kFloat32 ? 9 : 17, i.number);
  if (i.op == kLoad) return absl::StrCat("in", i.target, "[", i.element, "]");
  std::string text = i.op == kCall ? program.functions[i.target] : "";
  if (i.op == kStore) text = absl::StrCat("out", i.target, "[", i.element, "] = ");
  for (int next = 0; const char c : PatternOf(i))
    text += c == '#' ? absl::StrCat("v", i.operands[next++]) : std::string(1, c);
  return text;
}

std::string Spell(const Argument& argument) {
  std::string type = absl::StrCat(NameOf(RealTypeOf(argument.dtype)), "[", argument.size, "]");
  if (argument.map.is_dense()) return type;
  if (argument.map.is_uniform()) return type + ", the same for all items";
  const auto term = [](std::string* text, const auto& divisor_and_factor) {
    absl::StrAppend(text, "item / ", divisor_and_factor.first, " * ", divisor_and_factor.second);
  };
  return absl::StrCat(type, ", block ", absl::StrJoin(argument.map.terms, " + ", term));
}

bool HasElement(const std::vector<Argument>& arguments, const Instruction& i) {
  return i.target >= 0 && i.target < std::ssize(arguments) && i.element >= 0 &&
         i.element < arguments[i.target].size;
}

absl::Status CheckInstruction(const ItemProgram& program, ScalarId id) {
  using enum ScalarOp;
  const Instruction& i = program.code[id];
  if (std::ssize(i.used()) != std::ranges::count(PatternOf(i), '#'))
    return Invalid("it has the wrong number of operands");
  for (const ScalarId operand : i.used()) {
    if (operand < 0 || operand >= id || !program.code[operand].has_result())
      return Invalid("it reads v", operand, ", which has no value there");
  }
  if ((i.op == kLoad && !HasElement(program.inputs, i)) ||
      (i.op == kStore && !HasElement(program.outputs, i)))
    return Invalid("argument ", i.target, " has no element ", i.element);
  if (i.op != kCall) return absl::OkStatus();
  if (i.target < 0 || i.target >= std::ssize(program.functions))
    return Invalid("there is no function ", i.target);
  if (const std::string& name = program.functions[i.target]; !IsRealFunction(name, i.used().size()))
    return Invalid("\"", name, "\" is no elementwise function of ", i.used().size(),
                   " real numbers");
  return absl::OkStatus();
}

}  // namespace

std::string ToString(const ItemProgram& program) {
  std::string text;
  for (size_t i = 0; i < program.inputs.size(); ++i)
    absl::StrAppend(&text, "in", i, ": ", Spell(program.inputs[i]), "\n");
  for (size_t i = 0; i < program.outputs.size(); ++i)
    absl::StrAppend(&text, "out", i, ": ", Spell(program.outputs[i]), "\n");
  for (size_t id = 0; id < program.code.size(); ++id) {
    if (program.code[id].has_result()) absl::StrAppend(&text, "v", id, " = ");
    absl::StrAppend(&text, Spell(program, program.code[id]), "\n");
  }
  return text;
}

absl::Status Check(const ItemProgram& program) {
  std::vector<std::vector<int>> stores;
  stores.reserve(program.outputs.size());
  for (const Argument& output : program.outputs) stores.emplace_back(output.size);
  for (ScalarId id = 0; id < std::ssize(program.code); ++id) {
    if (const absl::Status status = CheckInstruction(program, id); !status.ok())
      return Annotate(status, absl::StrCat("instruction ", id, " of its item program"));
    const Instruction& i = program.code[id];
    if (i.op == ScalarOp::kStore) ++stores[i.target][i.element];
  }
  for (size_t i = 0; i < stores.size(); ++i) {
    if (std::ranges::count(stores[i], 1) != std::ssize(stores[i]))
      return Invalid("its item program does not store each element of out", i, " once");
  }
  return absl::OkStatus();
}

}  // namespace cofactor::fusion
