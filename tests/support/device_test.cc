#include "support/device_test.h"

#include "hwy/targets.h"

namespace cofactor {

void PrintTo(const Tensor& tensor, std::ostream* out) {
  *out << ToString(tensor.type()) << ' ' << ::testing::PrintToString(testing::Elements(tensor));
}

namespace testing {

Tensor Make(const Shape& shape, const std::vector<double>& values, DType dtype) {
  return Must(Must(Tensor::FromValues(shape, values)).As(dtype));
}

Tensor MakeComplex(const Shape& shape, const std::vector<std::complex<double>>& values,
                   DType dtype) {
  return Must(Must(Tensor::FromValues(shape, values)).As(dtype));
}

std::vector<double> Elements(const Tensor& tensor) {
  const Tensor wide = Must(tensor.As(kComplexTypes.Has(tensor.dtype()) ? kComplex128 : kFloat64));
  const auto* const reals = static_cast<const double*>(wide.data());
  return {reals, reals + wide.size() * (wide.dtype() == kFloat64 ? 1 : 2)};
}

::testing::Matcher<const Tensor&> Holds(const Shape& shape, const std::vector<double>& expected,
                                        double tolerance) {
  std::vector<::testing::Matcher<double>> elements;
  elements.reserve(expected.size());
  for (const double x : expected) {
    elements.push_back(::testing::NanSensitiveDoubleNear(
        x, std::isfinite(x) ? tolerance * std::max(1.0, std::abs(x)) : 0));
  }
  return ::testing::AllOf(::testing::Property(&Tensor::shape, shape),
                          ::testing::ResultOf(Elements, ::testing::ElementsAreArray(elements)));
}

absl::StatusOr<Graph> GraphOf(const GraphFunction& function, const Tensors& inputs) {
  GraphBuilder builder;
  const GraphBuilder::Scope scope(builder, "n");
  Values values;
  for (const Tensor& input : inputs)
    values.push_back(builder.Input(absl::StrCat("x", values.size()), input.type()));
  for (int i = 0; const Value output : function(values))
    builder.Output(absl::StrCat("y", i++), output);
  return builder.Build();
}

absl::StatusOr<Tensors> RunInOrder(const Session& session, const Tensors& inputs) {
  Tensors outputs(session.graph().outputs.size());
  COFACTOR_RETURN_IF_ERROR(session.Run(inputs, outputs));
  return outputs;
}

void DeviceTest::SetUp() {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (GetParam() == hwy::TargetName(target)) hwy::SetSupportedTargetsForTest(target);
  }
  if (!on_gpu()) return;
  const absl::Status gpu = ProviderFor({DeviceKind::kCuda}).status();
  if (gpu.ok()) return;
  if (std::getenv("COFACTOR_REQUIRE_GPU") != nullptr) FAIL() << gpu.message();
  GTEST_SKIP() << gpu.message();
}

void DeviceTest::TearDown() { hwy::SetSupportedTargetsForTest(0); }

absl::StatusOr<Tensors> DeviceTest::Try(const GraphFunction& function, const Tensors& inputs,
                                        const SessionOptions& with) {
  // A node by itself is never fused, so it gets company.
  const auto in_a_region = [&](Values x) {
    for (Value& input : x) input = kInexactTypes.Has(input.dtype()) ? -(-input) : input;
    return function(x);
  };
  COFACTOR_ASSIGN_OR_RETURN(
      const Session session,
      Session::Create(GraphOf(fused() ? in_a_region : function, inputs), with));
  return RunInOrder(session, inputs);
}

std::vector<std::string> AllTargets() {
  // Asked first while tests are listed, before any has narrowed them.
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  std::vector<std::string> names;
  names.reserve(targets.size() + 2);
  for (const int64_t target : targets) names.emplace_back(hwy::TargetName(target));
  names.insert(names.end(), {"fused", "cuda"});
  return names;
}

}  // namespace testing
}  // namespace cofactor
