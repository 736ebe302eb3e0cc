#include "cofactor/ops/fusion/c/rule.h"
#include "cofactor/ops/reduce/kernel.h"
#include "cofactor/ops/register.h"

namespace cofactor::c {
namespace {

// What a reduction of nothing gives.
std::string NeutralOf(const std::string& step, DType dtype) {
  if (step == "mul") return "of_real@T(1)";
  if (kFloatTypes.Has(dtype)) return Literal(step == "max" ? -INFINITY : INFINITY, dtype);
  return absl::AsciiStrToUpper(NameOf(dtype)) + (step == "max" ? "_MIN" : "_MAX");
}

absl::Status WriteReduction(const std::string& step, Function& f) {
  COFACTOR_ASSIGN_OR_RETURN(const ReduceProblem p, ReduceProblemOf(f.request));
  f.For(p.kept, [&](const Function::Offsets& kept) {
    const auto for_each = [&](Function::Term term) {
      f.For(p.reduced,
            [&](const auto& at) { term(absl::StrCat("in0[", kept[0], " + ", at[0], "]")); });
    };
    if (step == "add") {
      f.Sum(p.reduced.count, for_each);
    } else {
      f.Add("@T result = $0;", NeutralOf(step, f.dtype));
      for_each([&](std::string_view term) { f.Add("result = $0@T(result, $1);", step, term); });
    }
    f.Add("out0[$0] = $1;", kept.back(), step == "add" ? "sum" : "result");
  });
  return absl::OkStatus();
}

absl::Status WriteCumulative(bool adds, Function& f) {
  const CumulativeProblem p = CumulativeProblemOf(f.request);
  const bool compensates = adds && kInexactTypes.Has(f.dtype);
  f.For({p.lines / p.inner, p.inner}, {{p.size * p.inner, 1}}, [&](const Function::Offsets& line) {
    f.Add("@T total = of_real@T($0)$1;", adds ? 0 : 1, compensates ? ", lost = total" : "");
    f.For(p.size, [&](const std::string& i) {
      f.Add("const ptrdiff_t at = $0 + $1 * $2;", line[0],
            p.reverse ? absl::StrCat("(", p.size - 1, " - ", i, ")") : i, p.inner);
      if (p.exclusive) f.Add("out0[at] = total;");
      compensates ? f.Add("accumulate@T(&total, &lost, in0[at]);")
                  : f.Add("total = $0@T(total, in0[at]);", adds ? "add" : "mul");
      if (!p.exclusive) f.Add("out0[at] = total;");
    });
  });
  return absl::OkStatus();
}

}  // namespace

void AddReduceRules(Rules& rules) {
  rules.Add({"ReduceSum", "SumPool"}, {std::bind_front(WriteReduction, "add")});
  rules.Add({"ReduceProd"}, {std::bind_front(WriteReduction, "mul")});
  rules.Add({"ReduceMax", "MaxPool"}, {std::bind_front(WriteReduction, "max")});
  rules.Add({"ReduceMin"}, {std::bind_front(WriteReduction, "min")});
  rules.Add({"CumSum"}, {std::bind_front(WriteCumulative, true)});
  rules.Add({"CumProd"}, {std::bind_front(WriteCumulative, false)});
}

}  // namespace cofactor::c
