// Fourier transforms and their windows. A complex number is a last axis of size 2.
#include <numbers>

#include "cofactor/frontends/onnx/expansions/expansion.h"

namespace cofactor {
namespace {

// Cuts an axis to `size`, or adds zeros at its end.
Value WithLength(Value x, int64_t axis, Value size) {
  return Apply(
      "Pad", {x, Concat({size * 0, size - SizeAlong(x, axis)}, 0), {}, x.builder().Vector({axis})});
}

// Transforms [..., any length, 1 or 2] at the length n. A one-sided spectrum leaves out the half
// that mirrors the other, and belongs to a real signal.
Value Fourier(Value x, Value n, bool inverse, bool one_sided) {
  const Attributes kind = {{"inverse", int64_t{inverse}}, {"onesided", 1}};
  if (one_sided && !inverse && x.dim(-1).size == 1)
    return Apply("DFT", {WithLength(x, -2, n)}, kind);
  const Value parts = SizeAlong(x, -1);
  x = RequireEqual(x, Minimum(Maximum(parts, 1), 2), parts,
                   "the last axis must have the size 1 or 2");
  x = WithLength(x, -1, x.builder().Vector({2}));
  if (one_sided && inverse)
    return Apply("DFT", {WithLength(x, -2, n / 2 + 1), Reshape(n, Shape())}, kind);
  const Value y = Apply("DFT", {WithLength(x, -2, n)}, {{"inverse", int64_t{inverse}}});
  return one_sided ? WithLength(y, -2, n / 2 + 1) : y;
}

Value AsSize(Value scalar) { return Reshape(Cast(scalar, kInt64), Shape{1}); }

// The axis may be unknown until a run, so the others are merged into one before it and one after.
Expanded Dft(const Call& c) {
  const bool inverse = c.Flag("inverse");
  const bool one_sided = c.Flag("onesided");
  const Value axis =
      c[2] ? AsSize(c[2]) : c.Size(c.node.opset < 20 || c.Has("axis") ? c.Int("axis") : -2);
  const Value shape = ShapeOf(c[0]);
  const Value before = Slice(shape, 0, c.Size(0), axis);
  const Value after = Slice(shape, 0, axis + 1, c.Size(-1));
  const Value size = Gather(shape, axis);
  const Value rank = ShapeOf(shape);
  const Value x =
      RequireEqual(c[0], ShapeOf(before) + ShapeOf(after) + 2, rank, "axis must not be the last");
  const Value lines = Reshape(
      x, Concat({Prod(before, {0}, true), size, Prod(after, {0}, true), SizeAlong(x, -1)}, 0));
  const Value usual_length = inverse && one_sided ? 2 * (size - 1) : size;
  const Value y = Fourier(Transpose(lines, {0, 2, 1, 3}), c[1] ? AsSize(c[1]) : usual_length,
                          inverse, one_sided);
  return Reshape(Transpose(y, {0, 2, 1, 3}),
                 Concat({before, SizeAlong(y, 2), after, SizeAlong(y, 3)}, 0));
}

// A signal of rank 2 is real, as PyTorch writes it.
Expanded Stft(const Call& c) {
  const Value signal = c[0].rank() == 2 ? Unsqueeze(c[0], {2}) : c[0];
  const Value length = c[3] ? AsSize(c[3]) : c[2] ? ShapeOf(c[2]) : SizeAlong(signal, 1);
  const Value spare = SizeAlong(c[0], 1) - length;
  const Value step = Require(AsSize(c[1]), And(Greater(c[1], 0), Greater(spare, -1)),
                             "frame_step must be positive, and a frame must fit the signal");
  Value frames = Gather(signal, Unsqueeze(Iota(spare / step + 1) * step, {1}) + Iota(length), 1);
  if (c[2]) frames = frames * Unsqueeze(Reshape(c[2], length), {1});
  return Fourier(frames, length, false, c.Flag("onesided"));
}

Value AsOutputType(const Call& c, Value y) {
  return Apply("Cast", {y}, {{"to", c.Int("output_datatype")}});
}

// a0 − a1·cos(θ) + a2·cos(2θ), as θ goes once around.
Value CosineWindow(const Call& c, double a0, double a1, double a2) {
  const Value size = AsSize(c[0]);
  const Value period = Cast(c.Flag("periodic") ? size : Maximum(size - 1, 1), kFloat64);
  const Value angle = Cast(Iota(size), kFloat64) * (2 * std::numbers::pi) / period;
  return AsOutputType(c, a0 - a1 * Cos(angle) + a2 * Cos(2 * angle));
}

Expansion Window(const char* name, Value (*window)(const Call&), Attributes attributes = {}) {
  attributes.insert({{"output_datatype", 1}, {"periodic", 1}});
  return {name, kIndexTypes, {1}, std::move(attributes), window};
}

Value HammingWindow(const Call& c) {
  return c.node.opset < 29 ? CosineWindow(c, 25.0 / 46, 21.0 / 46, 0)
                           : CosineWindow(c, c.Float("alpha"), c.Float("beta"), 0);
}

// Triangles whose corners are whole bins, evenly spaced in log(1 + f/700 Hz).
Expanded MelWeightMatrix(const Call& c) {
  const auto real = [&](size_t i) { return Reshape(Cast(c[i], kFloat64), Shape()); };
  const Value low = Log(1 + real(3) / 700);
  const Value step = (Log(1 + real(4) / 700) - low) / (real(0) + 2);
  const Value band = Cast(Iota(AsSize(c[0])), kFloat64);
  const auto corner = [&](double offset) {
    return Floor((real(1) + 1) * 700 * (Exp(low + (band + offset) * step) - 1) / real(2));
  };
  const Value centre = corner(1);
  const Value bin = Unsqueeze(Cast(Iota(AsSize(c[1]) / 2 + 1), kFloat64), {1});
  const Value width = Where(Less(bin, centre), centre - corner(0), corner(2) - centre);
  return AsOutputType(c, Relu(1 - Abs(bin - centre) / Maximum(width, 1)));
}

}  // namespace

Expansions SignalExpansions() {
  return {{"DFT", kFloatTypes, {1, 3}, {{"axis", 1}, {"inverse", 0}, {"onesided", 0}}, Dft},
          {"STFT", kFloatTypes, {2, 4}, {{"onesided", 1}}, Stft, Bounds{2, 3}},
          Window("HannWindow", [](const Call& c) { return CosineWindow(c, 0.5, 0.5, 0); }),
          Window("HammingWindow", HammingWindow, {{"alpha", 0.54F}, {"beta", 0.46F}}),
          Window("BlackmanWindow", [](const Call& c) { return CosineWindow(c, 0.42, 0.5, 0.08); }),
          {"MelWeightMatrix", kIndexTypes, {5}, {{"output_datatype", 1}}, MelWeightMatrix}};
}

}  // namespace cofactor
