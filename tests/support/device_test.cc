#include "support/device_test.h"

#include "cofactor/ops/fusion/cpu/cpu_fusion.h"
#include "cofactor/ops/fusion/cpu/tile.h"
#include "hwy/targets.h"
#include "support/generated_c.h"

namespace cofactor {

void PrintTo(const Tensor& tensor, std::ostream* out) {
  *out << ToString(tensor.type()) << ' ' << ::testing::PrintToString(testing::Elements(tensor));
}

namespace testing {
namespace {

::testing::Matcher<const Tensor&> HoldsNear(const Shape& shape, const std::vector<double>& expected,
                                            double tolerance, bool each_by_itself) {
  double largest = 0;
  for (const double x : expected) largest = std::max(largest, std::isfinite(x) ? std::abs(x) : 0);
  const double floor = largest > 0 ? std::min(largest, 1.0) : 1;
  std::vector<::testing::Matcher<double>> elements;
  elements.reserve(expected.size());
  for (const double x : expected) {
    const double size = std::max(each_by_itself && x != 0 ? 0 : floor, std::abs(x));
    elements.push_back(
        ::testing::NanSensitiveDoubleNear(x, std::isfinite(x) ? tolerance * size : 0));
  }
  return ::testing::AllOf(::testing::Property(&Tensor::shape, shape),
                          ::testing::ResultOf(Elements, ::testing::ElementsAreArray(elements)));
}

// Of the running test. Try may be called from several threads.
std::atomic<bool> tried_to_fuse = false;
std::atomic<bool> did_fuse = false;

bool FusesANodeOfTheTest(const StepSummary& step) {
  return std::ranges::any_of(step.parts, [](const StepSummary& part) {
    return part.parts.empty() ? part.label.find("\"company\"") == std::string::npos
                              : FusesANodeOfTheTest(part);
  });
}

// The CPU would keep most graphs of the tests in their nodes' own kernels, which are faster.
Fuser EagerFuser(cpu::RegionCode code) {
  fusion::CostModel costs = cpu::CostsOf(code);
  costs.max_item_cost = [](int64_t, bool) -> int64_t { return 4096; };
  costs.pays = [](const fusion::RecordedRegion&) { return true; };
  costs.max_loop_instructions = 50'000;
  costs.cost_of_crossing = 0;
  costs.min_nodes = 1;
  return cpu::FuserWith(code, costs);
}

}  // namespace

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

::testing::Matcher<const Tensor&> Holds(const Shape& shape, std::initializer_list<double> expected,
                                        double tolerance) {
  return HoldsNear(shape, expected, tolerance, true);
}

::testing::Matcher<const Tensor&> Holds(const Shape& shape, const std::vector<double>& expected,
                                        double tolerance) {
  return HoldsNear(shape, expected, tolerance, false);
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

cpu::RegionCode DeviceTest::RegionCode() {
  return GetParam().starts_with("fused_interpreted") || !fusion::CanMakeMachineCode()
             ? cpu::RegionCode::kInterpreted
             : cpu::RegionCode::kMachineCode;
}

void DeviceTest::SetUp() {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (GetParam().ends_with(hwy::TargetName(target))) hwy::SetSupportedTargetsForTest(target);
  }
  if (GetParam().starts_with("fused_interpreted"))
    Registry::Default().SetFuser(DeviceKind::kCpu,
                                 cpu::FuserWith(RegionCode(), cpu::CostsOf(RegionCode())));
  if (!on_gpu()) return;
  const absl::Status gpu = ProviderFor({DeviceKind::kCuda}).status();
  if (gpu.ok()) return;
  if (std::getenv("COFACTOR_REQUIRE_GPU") != nullptr) FAIL() << gpu.message();
  GTEST_SKIP() << gpu.message();
}

void DeviceTest::TearDown() {
  hwy::SetSupportedTargetsForTest(0);
  Registry::Default().SetFuser(DeviceKind::kCpu, cpu::DefaultFuser());
  EXPECT_EQ(tried_to_fuse.exchange(false), did_fuse.exchange(false)) << "nothing was fused";
}

absl::StatusOr<Tensors> DeviceTest::Try(const GraphFunction& function, const Tensors& inputs,
                                        const SessionOptions& with) {
  if (in_c())
    return RunAsC(GraphOf(function, inputs), inputs,
                  {.on_failure = with.on_failure, .fuse = false});
  // A node by itself is never fused, so it gets company.
  const auto in_a_region = [&](Values x) {
    for (Value& input : x) {
      const GraphBuilder::Scope scope(input.builder(), "company");
      if (kInexactTypes.Has(input.dtype())) input = -(-input);
    }
    return function(x);
  };
  SessionOptions watched = with;
  if (fused()) {
    Registry::Default().SetFuser(DeviceKind::kCpu, EagerFuser(RegionCode()));
    tried_to_fuse = true;
    watched.on_plan = [](const PlanSummary& plan) {
      if (std::ranges::any_of(plan.steps, FusesANodeOfTheTest)) did_fuse = true;
    };
  }
  COFACTOR_ASSIGN_OR_RETURN(
      const Session session,
      Session::Create(GraphOf(fused() ? in_a_region : function, inputs), watched));
  return RunInOrder(session, inputs);
}

std::vector<std::string> AllTargets(bool with_fused) {
  // Asked first while tests are listed, before any has narrowed them.
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  std::vector<std::string> names;
  names.reserve(targets.size() + 2);
  for (const int64_t target : targets) names.emplace_back(hwy::TargetName(target));
  if (with_fused) names.emplace_back("fused");
  names.emplace_back("cuda");
  return names;
}

std::vector<std::string> AllFusedTargets() {
  std::vector<std::string> names = {"fused_cuda"};
  for (const std::string& target : AllTargets(false)) {
    if (target != "cuda") names.push_back("fused_interpreted_" + target);
    if (target.starts_with("AVX")) names.push_back("fused_" + target);
  }
  return names;
}

}  // namespace testing
}  // namespace cofactor
