// The printer and the checker.
#include "cofactor/ops/fusion/ir/item_program.h"

#include <bit>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cofactor/ops/elementwise/rules.h"

namespace cofactor::fusion {
namespace {

// In the order of ScalarOp. # stands for each operand in turn.
constexpr auto kPatterns = std::to_array<std::string_view>({"",
                                                            "",
                                                            "",
                                                            "unknown",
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
                                                            "# < #",
                                                            "# == #",
                                                            "# ? # : #",
                                                            "~# & #",
                                                            "# ^ #",
                                                            "lane(#)",
                                                            "broadcast(#)",
                                                            "permute(#)",
                                                            "merge(#, #)",
                                                            "carry #",
                                                            "last #",
                                                            "#",
                                                            "#",
                                                            "check # == 0",
                                                            "",
                                                            "next # = #",
                                                            "end"});
static_assert(kPatterns.size() == static_cast<size_t>(ScalarOp::kEnd) + 1);

std::string_view PatternOf(const Instruction& i) {
  if (i.op == ScalarOp::kCall) return i.used().size() == 2 ? "(#, #)" : "(#)";
  if (i.op == ScalarOp::kRepeat && !i.used().empty()) return " while #";
  return kPatterns[static_cast<int>(i.op)];
}

bool IsLoad(const Instruction& i) { return i.op == ScalarOp::kLoad || i.op == ScalarOp::kLoadRow; }
bool IsStore(const Instruction& i) {
  return i.op == ScalarOp::kStore || i.op == ScalarOp::kStoreRow;
}
bool IsOfRow(const Instruction& i) {
  return i.op == ScalarOp::kLoadRow || i.op == ScalarOp::kStoreRow;
}

std::string Spell(const ItemProgram& program, const Instruction& i) {
  using enum ScalarOp;
  if (i.op == kConstant)
    return absl::StrFormat("%.*g", program.dtype == kFloat32 ? 9 : 17, i.number);
  const std::string place = absl::StrCat(i.target, IsOfRow(i) ? "[row][" : "[", i.element, "]");
  if (IsLoad(i)) return "in" + place;
  std::string text = i.op == kCall ? program.functions[i.target] : "";
  if (IsStore(i)) text = absl::StrCat("out", place, " = ");
  if (i.op == kRepeat) text = i.count == kEndless ? "repeat" : absl::StrCat("repeat ", i.count);
  for (int next = 0; const char c : PatternOf(i))
    text += c == '#' ? absl::StrCat("v", i.operands[next++]) : std::string(1, c);
  return text;
}

std::string Spell(const Argument& argument) {
  std::string type = absl::StrCat(NameOf(RealTypeOf(argument.dtype)), "[", argument.size, "]");
  if (argument.rows) type += " in each row";
  if (argument.map.is_dense()) return type;
  if (argument.map.is_uniform()) return type + ", the same for all items";
  const auto term = [](std::string* text, const auto& divisor_and_factor) {
    absl::StrAppend(text, "item / ", divisor_and_factor.first, " * ", divisor_and_factor.second);
  };
  return absl::StrCat(type, ", block ", absl::StrJoin(argument.map.terms, " + ", term));
}

bool HasElement(const std::vector<Argument>& arguments, const Instruction& i) {
  return i.target >= 0 && i.target < std::ssize(arguments) && i.element >= 0 &&
         i.element < arguments[i.target].size && arguments[i.target].rows.has_value() == IsOfRow(i);
}

absl::Status CheckInstruction(const ItemProgram& program, const ScalarIds& links, ScalarId id) {
  using enum ScalarOp;
  const Instruction& i = program.code[id];
  if (i.op == kUnknown) return Invalid("it needs the results of other items");
  if (std::ssize(i.used()) != std::ranges::count(PatternOf(i), '#'))
    return Invalid("it has the wrong number of operands");
  for (const ScalarId operand : i.used()) {
    if (operand < 0 || operand >= id || !program.code[operand].has_result() ||
        (links[operand] >= 0 && links[links[operand]] < id))
      return Invalid("it reads v", operand, ", which has no value there");
  }
  if ((i.op == kNext || i.op == kLast) && program.code[i.operands[0]].op != kCarried)
    return Invalid("v", i.operands[0], " is not carried");
  if ((i.is_barrier() || IsOfRow(i)) && links[id] < 0) return Invalid("it is in no whole loop");
  if ((IsLoad(i) && !HasElement(program.inputs, i)) ||
      (IsStore(i) && !HasElement(program.outputs, i)))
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
  for (size_t depth = 0, id = 0; const Instruction& i : program.code) {
    if (i.op == ScalarOp::kEnd) --depth;
    text.append(2 * depth, ' ');
    if (i.op == ScalarOp::kRepeat) ++depth;
    if (i.has_result()) absl::StrAppend(&text, "v", id, " = ");
    absl::StrAppend(&text, Spell(program, i), "\n");
    ++id;
  }
  return text;
}

// A compiler contracts products and sums by itself, and takes twice as long over calls of fma.
std::string_view ArithmeticPattern(ScalarOp op) {
  using enum ScalarOp;
  switch (op) {
    case kAdd: return "$0 + $1";
    case kSub: return "$0 - $1";
    case kMul: return "$0 * $1";
    case kDiv: return "$0 / $1";
    case kMulAdd: return "$0 * $1 + $2";
    case kNegMulAdd: return "$2 - $0 * $1";
    case kNeg: return "-$0";
    case kIfLess: return "$0 < $1 ? $2 : $3";
    case kIfEqual: return "$0 == $1 ? $2 : $3";
    default: return "$0";
  }
}

bool DoTheSame(const ItemProgram& a, const ItemProgram& b) {
  const auto layout = [](const Argument& x) { return std::tie(x.dtype, x.size, x.map, x.rows); };
  const auto fields = [](const Instruction& x) {
    return std::tuple(x.op, x.operands, x.target, x.element, std::bit_cast<uint64_t>(x.number),
                      x.count);
  };
  return a.dtype == b.dtype && a.functions == b.functions &&
         std::ranges::equal(a.inputs, b.inputs, {}, layout, layout) &&
         std::ranges::equal(a.outputs, b.outputs, {}, layout, layout) &&
         std::ranges::equal(a.code, b.code, {}, fields, fields);
}

absl::Status Check(const ItemProgram& program) {
  std::vector<std::vector<int>> stores;
  stores.reserve(program.outputs.size());
  for (const Argument& output : program.outputs) stores.emplace_back(output.size);
  const ScalarIds links = LoopLinks(program.code);
  for (ScalarId id = 0; id < std::ssize(program.code); ++id) {
    if (const absl::Status status = CheckInstruction(program, links, id); !status.ok())
      return Annotate(status, absl::StrCat("instruction ", id, " of its item program"));
    const Instruction& i = program.code[id];
    if (IsStore(i)) ++stores[i.target][i.element];
  }
  for (size_t i = 0; i < stores.size(); ++i) {
    if (std::ranges::count(stores[i], 1) != std::ssize(stores[i]))
      return Invalid("its item program does not store each element of out", i, " once");
  }
  return absl::OkStatus();
}

}  // namespace cofactor::fusion
