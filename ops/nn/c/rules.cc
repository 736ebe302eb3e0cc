// The other operators of this family are lowered for C, and so is the padding of a convolution.
#include "cofactor/ops/fusion/c/rule.h"
#include "cofactor/ops/nn/convolution.h"
#include "cofactor/ops/register.h"

namespace cofactor::c {
namespace {

absl::Status WriteConvolution(Function& f) {
  const std::vector<TensorSpec>& in = f.request.inputs;
  const ConvolutionSizes s(f.request.node, in[0].shape, in[1].shape, f.request.outputs[0].shape);
  const Shape pitches = StridesOf(in[0].shape);
  const int64_t terms = s.channels * Product(s.window);
  // The loops over the outputs go through X, W and B, and those over a window through X.
  Shape outputs = {in[0].shape[0], s.how.groups, s.m};
  std::vector<Shape> strides = {
      {pitches[0], s.channels * pitches[1], 0}, {0, s.m * terms, terms}, {0, s.m, 1}};
  Shape window = {s.channels};
  Shape within = {pitches[1]};
  for (size_t i = 0; i < s.rank(); ++i) {
    outputs.push_back(s.positions[i]);
    strides[0].push_back(s.how.steps.strides[i] * pitches[2 + i]);
    strides[1].push_back(0);
    strides[2].push_back(0);
    window.push_back(s.window[i]);
    within.push_back(s.how.steps.dilations[i] * pitches[2 + i]);
  }
  f.For(outputs, strides, [&](const Function::Offsets& first) {
    f.Sum(terms, [&](Function::Term term) {
      f.For(window, {within}, [&](const auto& at) {
        term(absl::Substitute("in0[$0 + $1] * in1[$2 + $3]", first[0], at[0], first[1], at[1]));
      });
    });
    if (in[2].present()) f.Add("sum += in2[$0];", first[2]);
    f.Add("out0[$0] = $1;", first.back(), s.has_relu ? "relu@T(sum)" : "sum");
  });
  return absl::OkStatus();
}

}  // namespace

void AddNnRules(Rules& rules) { rules.Add({"Conv", "ConvRelu"}, {WriteConvolution}); }

}  // namespace cofactor::c
