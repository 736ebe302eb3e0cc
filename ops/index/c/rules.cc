#include "cofactor/ops/fusion/c/rule.h"
#include "cofactor/ops/index/kernels.h"
#include "cofactor/ops/register.h"

namespace cofactor::c {
namespace {

// Calls `element` with a place in the data and one in the rows, for each element of each row.
void ForEachIndexed(Function& f, const IndexProblem& p,
                    absl::FunctionRef<void(std::string, std::string)> element) {
  if (p.inner == 0) return;
  f.For(p.rows, [&](const Function::Offsets& at) {
    f.Add("ptrdiff_t place = $0;", at[0]);
    for (int d = 0; d < p.depth; ++d) {
      f.Add(R"(const int64_t index$0 = in1[$1 + $0];
               if (index$0 < -$2 || index$0 >= $2) return 1;
               place += (ptrdiff_t)(index$0 < 0 ? index$0 + $2 : index$0) * $3;)",
            d, at[1], p.sizes[d], p.strides[d]);
    }
    f.For(p.inner, [&](const std::string& i) {
      if (p.inner == 1) return element("place", at.back());
      element("place + " + i, absl::StrCat(at.back(), " * ", p.inner, " + ", i));
    });
  });
}

absl::Status WriteGather(Function& f) {
  COFACTOR_ASSIGN_OR_RETURN(const IndexProblem p, IndexProblemOf(f.request));
  ForEachIndexed(
      f, p, [&](const auto& place, const auto& row) { f.Add("out0[$1] = in0[$0];", place, row); });
  return absl::OkStatus();
}

absl::Status WriteScatter(Function& f) {
  COFACTOR_ASSIGN_OR_RETURN(const IndexProblem p, IndexProblemOf(f.request));
  const int64_t size = f.request.inputs[0].size();
  f.Add("memcpy(out0, in0, $0 * sizeof *out0);", size);
  const bool is_long_sum = IsLongSum(f.request.node, f.dtype, f.request.inputs[1].shape);
  const std::string lost = is_long_sum ? f.NewScratch(f.dtype, size) : "";
  if (is_long_sum) f.Add("memset($0, 0, $1 * sizeof *$0);", lost, size);
  ForEachIndexed(f, p, [&](const auto& place, const auto& row) {
    if (is_long_sum) return f.Add("accumulate@T(&out0[$0], &$2[$0], in2[$1]);", place, row, lost);
    if (p.reduction == Reduction::kNone) return f.Add("out0[$0] = in2[$1];", place, row);
    f.Add("out0[$0] = $2@T(out0[$0], in2[$1]);", place, row,
          f.request.node.Get<std::string>("reduction"));
  });
  return absl::OkStatus();
}

}  // namespace

void AddIndexRules(Rules& rules) {
  const std::string failure = "an index is out of range";
  rules.Add({"Gather", "GatherElements", "GatherND"}, {WriteGather, failure});
  rules.Add({"ScatterElements", "ScatterND"}, {WriteScatter, failure});
}

}  // namespace cofactor::c
