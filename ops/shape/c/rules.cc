#include "cofactor/ops/fusion/c/graph_writer.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/kernels.h"

namespace cofactor::c {
namespace {

std::string Shifted(const std::string& offset, int64_t first) {
  return first == 0 ? offset : absl::StrCat(first, " + ", offset);
}

absl::Status WriteMoves(Function& f) {
  COFACTOR_ASSIGN_OR_RETURN(const std::vector<Move> moves, MovesOf(f.request));
  for (const Move& move : moves) {
    const bool reads = move.input != Move::kZeros && f.request.inputs[move.input].present();
    f.For(move.walk, [&](const Function::Offsets& at) {
      f.Add("out0[$0] $1 $2;", Shifted(at[1], move.target_offset), move.adds ? "+=" : "=",
            reads ? absl::StrCat("in", move.input, "[", Shifted(at[0], move.source_offset), "]")
                  : "of_real@T(0)");
    });
  }
  return absl::OkStatus();
}

absl::StatusOr<Arrays> WriteRequire(GraphWriter& writer, const NodeView& view,
                                    const Arrays& inputs) {
  writer.code.Add(
      absl::Substitute("for (ptrdiff_t at = 0; at < $0; ++at) {\nif (!$1) return $2;\n}",
                       Product(view.shape(1)), PartOf(inputs[1], "at")->First(),
                       writer.FailureCode(view.node(), view.node().Get<std::string>("message"))));
  return Arrays{inputs[0]};
}

}  // namespace

void AddShapeRules(Rules& rules) {
  rules.Add({"Concat", "Expand", "Pad", "Slice", "SumWindows", "Transpose", "Windows"},
            {WriteMoves});
  rules.Add({"Require"}, {.write_inline = WriteRequire});
}

}  // namespace cofactor::c
