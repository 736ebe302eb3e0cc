#include "absl/strings/ascii.h"
#include "cofactor/ops/fusion/c/rule.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/kernel/make_strided.h"

namespace cofactor::c {
namespace {

absl::Status WriteElementwise(Function& f) {
  std::array<Shape, 3> shapes;
  std::ranges::transform(f.request.inputs, shapes.begin(), &TensorSpec::shape);
  COFACTOR_ASSIGN_OR_RETURN(const auto walk, MakeBroadcast<3>(f.request.outputs[0].shape, shapes));
  // Only the routine that makes a complex number goes by the type of its result.
  const DType dtype =
      kComplexTypes.Has(f.request.outputs[0].dtype) ? f.request.outputs[0].dtype : f.dtype;
  f.For(walk, [&](const Function::Offsets& at) {
    std::string operands;
    for (size_t i = 0; i < f.request.inputs.size(); ++i)
      absl::StrAppend(&operands, i > 0 ? ", in" : "in", i, "[", at[i], "]");
    f.Add("out0[$0] = $1($2);", at.back(),
          f.As(dtype, absl::AsciiStrToLower(f.request.node.op->name) + "@T"), operands);
  });
  return absl::OkStatus();
}

// The value x, as runtime/cpu/convert.cc converts it.
std::string Converted(Function& f, DType to) {
  const bool is_complex = kComplexTypes.Has(f.dtype);
  const std::string_view real = is_complex ? "x.re" : "x";
  if (to == kBool) return is_complex ? "!is_zero@T(x)" : "x != 0";
  if (kComplexTypes.Has(to))
    return absl::Substitute(f.As(to, "complex@T((@R)$0, (@R)$1)"), real, is_complex ? "x.im" : "0");
  if (!kIntegerTypes.Has(to) || !kInexactTypes.Has(f.dtype))
    return absl::StrCat("(", TypeName(to), ")", real);
  const std::string limits = absl::AsciiStrToUpper(NameOf(to));
  return absl::Substitute("$0 >= (@R)$1 ? $1 : ($0 > (@R)$2 ? ($3)$0 : ($0 < 0 ? $2 : 0))", real,
                          limits + "_MAX", limits.starts_with('U') ? "0u" : limits + "_MIN",
                          TypeName(to));
}

absl::Status WriteCast(Function& f) {
  f.For(f.request.inputs[0].size(), [&](const std::string& i) {
    f.Add("const @T x = in0[$0];\nout0[$0] = $1;", i, Converted(f, f.request.outputs[0].dtype));
  });
  return absl::OkStatus();
}

// A copy, since C lets no memory have two types.
absl::Status WriteBitCast(Function& f) {
  f.Add("memcpy(out0, in0, $0);", f.request.inputs[0].bytes());
  return absl::OkStatus();
}

}  // namespace

void AddElementwiseRules(Rules& rules) {
  rules.Add({"Abs",
             "Acos",
             "Acosh",
             "Add",
             "And",
             "Angle",
             "Asin",
             "Asinh",
             "Atan",
             "Atanh",
             "BitwiseAnd",
             "Complex",
             "Conj",
             "Cos",
             "Cosh",
             "Div",
             "Equal",
             "Erf",
             "Exp",
             "Expm1",
             "Floor",
             "Gelu",
             "Greater",
             "Imag",
             "Less",
             "Log",
             "Log1p",
             "Max",
             "Min",
             "Mod",
             "Mul",
             "Neg",
             "Not",
             "Or",
             "Pow",
             "Real",
             "Relu",
             "Round",
             "Sigmoid",
             "Sign",
             "Sin",
             "Sinh",
             "Softplus",
             "Sqrt",
             "Sub",
             "Tanh",
             "UniformOfWords",
             "Where"},
            {WriteElementwise});
  rules.Add({"Cast"}, {WriteCast});
  rules.Add({"BitCast"}, {WriteBitCast});
}

}  // namespace cofactor::c
