// DFT along the last axis but one. The last holds the parts of a number: 2, or 1 on the real side
// of a one-sided transform. The importer brings every other form to these three.
//
//   complex             [..., n, 2]       to [..., n, 2]
//   onesided            [..., n, 1]       to [..., n/2 + 1, 2]
//   onesided, inverse   [..., n/2 + 1, 2] to [..., n, 1], where dft_length is n
#include "cofactor/ops/register.h"
#include "cofactor/ops/signal/fourier.h"

namespace cofactor {
namespace {

absl::Status DftRule(ShapeContext& context) {
  Dims dims = context.dims(0);
  const FourierKind kind = FourierKindOf(context.node());
  const int parts = kind == FourierKind::kFromReal ? 1 : 2;
  if (dims.size() < 2 || dims.back().Contradicts(parts))
    return Invalid("the input must have the shape [..., n, ", parts, "]");
  if (context.has(1) != (kind == FourierKind::kToReal) ||
      (context.has(1) && !context.dims(1).empty()))
    return Invalid("dft_length must be a scalar, for the one-sided inverse alone");
  Dim& length = dims.end()[-2];
  if (kind == FourierKind::kFromReal) length = length.size ? Dim(*length.size / 2 + 1) : Dim();
  if (kind == FourierKind::kToReal) {
    const Dim n = context.input(1).elements.value_or(Dims(1))[0];
    if (n.size && length.Contradicts(*n.size / 2 + 1))
      return Invalid("the spectrum is not that of ", *n.size, " real numbers");
    length = n;
  }
  if ((kind == FourierKind::kFromReal ? context.dims(0).end()[-2] : length).size == 0)
    return Invalid("the length of the transform is 0");
  dims.back() = kind == FourierKind::kToReal ? 1 : 2;
  return context.SetDims(dims);
}

}  // namespace

void DefineSignalOps(Registry& registry) {
  Define(registry,
         {.name = "DFT",
          .types = kFloatTypes,
          .inputs = {{"input"},
                     {.name = "dft_length", .types = kInt64, .optional = true, .by_value = true}},
          .attributes = {{"inverse", 0}, {"onesided", 0}},
          .shape_rule = DftRule,
          .batch_rule = [](const NodeView& view) { return LeadingAxes(view, view.rank(0) - 2); }});
}

}  // namespace cofactor
