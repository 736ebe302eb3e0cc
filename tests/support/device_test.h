// Fixtures that run a test on each device, and matchers for their results.
#pragma once

#include <gmock/gmock.h>

#include "cofactor/cofactor.h"
#include "cofactor/ops/fusion/cpu/cpu_fusion.h"

namespace cofactor::testing {

using Values = std::vector<Value>;
using Tensors = std::vector<Tensor>;
using GraphFunction = std::function<Values(const Values&)>;

// The value, or an exception that fails the test with the error's message.
template <class T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// The message of an error, or "no error".
template <class T>
std::string ErrorOf(const absl::StatusOr<T>& result) {
  return result.ok() ? "no error" : std::string(result.status().message());
}
inline std::string ErrorOf(const absl::Status& status) {
  return status.ok() ? "no error" : std::string(status.message());
}

Tensor Make(const Shape& shape, const std::vector<double>& values, DType dtype = kFloat64);
Tensor MakeComplex(const Shape& shape, const std::vector<std::complex<double>>& values,
                   DType dtype = kComplex128);
// A complex element counts as its two parts, here and in Holds.
std::vector<double> Elements(const Tensor& tensor);
// For numbers that are written out: each within `tolerance` of its own size, so that a tiny one
// does not pass as 0. Only a 0 gets the allowance of the next function. NaN matches NaN.
::testing::Matcher<const Tensor&> Holds(const Shape& shape, std::initializer_list<double> expected,
                                        double tolerance = 1e-14);
// For numbers that were computed, whose small elements have the rounding errors of the large: each
// within `tolerance`·max(s, |expected|), where s is the size of the largest, or 1 if that is less.
::testing::Matcher<const Tensor&> Holds(const Shape& shape, const std::vector<double>& expected,
                                        double tolerance = 1e-14);

// A graph with the inputs x0, x1, ... shaped as `inputs`, and the outputs y0, y1, ... Its nodes are
// all named "n".
absl::StatusOr<Graph> GraphOf(const GraphFunction& function, const Tensors& inputs);
absl::StatusOr<Tensors> RunInOrder(const Session& session, const Tensors& inputs);

// The parameter is "cuda", "cpu", or a SIMD target of the CPU such as "AVX2". Those run each node's
// own kernel, and "fused" and "fused_cuda" run as many as possible in fused regions. A test
// of those two fails if it calls Try and none of its nodes was fused. A GPU test is
// skipped where there is none, unless COFACTOR_REQUIRE_GPU is set. With "generated_c", Try runs the
// loops that `cofactor compile` writes.
class DeviceTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void TearDown() override;

  static bool on_gpu() { return GetParam().ends_with("cuda"); }
  static bool fused() { return GetParam().starts_with("fused"); }
  static bool in_c() { return GetParam() == "generated_c"; }
  static SessionOptions options() { return {.device = on_gpu() ? "cuda" : "cpu", .fuse = fused()}; }
  static absl::StatusOr<Tensors> Try(const GraphFunction& function, const Tensors& inputs,
                                     const SessionOptions& with = options());
  static Tensors Evaluate(const GraphFunction& function, const Tensors& inputs) {
    return Must(Try(function, inputs));
  }

 private:
  static cpu::RegionCode RegionCode();
};

// Every SIMD target that this machine has, "cuda", and perhaps "fused".
std::vector<std::string> AllTargets(bool with_fused = true);
// Each way to run a fused region: "fused_cuda", machine code such as "fused_AVX2", and the
// interpreter, such as "fused_interpreted_SSE2".
std::vector<std::string> AllFusedTargets();

// At the start of a test that has nothing for a region, in a suite whose other tests do.
#define COFACTOR_SKIP_IF_FUSED(why) \
  if (fused()) GTEST_SKIP() << "nothing can be fused: " why

#define COFACTOR_TEST_ON(Suite, parameters) \
  INSTANTIATE_TEST_SUITE_P(, Suite, parameters, [](const auto& test) { return test.param; })
#define COFACTOR_TEST_ON_DEVICES(Suite) \
  COFACTOR_TEST_ON(Suite, ::testing::Values("cpu", "fused", "cuda"))
#define COFACTOR_TEST_ON_ALL_TARGETS(Suite) \
  COFACTOR_TEST_ON(Suite, ::testing::ValuesIn(AllTargets()))
#define COFACTOR_TEST_UNFUSED_ON_ALL_TARGETS(Suite) \
  COFACTOR_TEST_ON(Suite, ::testing::ValuesIn(AllTargets(false)))
#define COFACTOR_SKIP_IN_C(why) \
  if (in_c()) GTEST_SKIP() << why
#define COFACTOR_TEST_IN_C(Suite)                                            \
  INSTANTIATE_TEST_SUITE_P(Written, Suite, ::testing::Values("generated_c"), \
                           [](const auto& test) { return test.param; })
// For few suites, since each graph is compiled.
#define COFACTOR_TEST_FUSED_ON_GPU(Suite)                                    \
  INSTANTIATE_TEST_SUITE_P(Compiled, Suite, ::testing::Values("fused_cuda"), \
                           [](const auto& test) { return test.param; })

}  // namespace cofactor::testing

namespace cofactor {
void PrintTo(const Tensor& tensor, std::ostream* out);
}  // namespace cofactor
