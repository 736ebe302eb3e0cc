// Forward mode, Jacobians and Hessians, against derivatives that were worked out on paper.
#include "support/item_by_item.h"

namespace cofactor::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class Derivatives : public DeviceTest {};

// The position is force²·n(n − 1)/2, and gets its tangent only in the second iteration.
Values Pushed(const Values& x) {
  return {For(x[1], {ZerosLike(x[0]), ZerosLike(x[0])}, [&](Value, const Values& carried) {
    return Values{carried[0] + carried[1], carried[1] + x[0] * x[0]};
  })[0]};
}

TEST_P(Derivatives, ForwardModeKeepsNoHistoryOfALoop) {
  const Tensor force = Make({64}, std::vector(64, 3.0));
  const auto bytes_for = [&](int64_t n) {
    const Tensors x = {force, Tensor::Scalar(n)};
    const Session session = Must(Session::Create(JvpGraph(GraphOf(Pushed, x)), options()));
    EXPECT_THAT(Must(RunInOrder(session, {x[0], x[1], force}))[1],
                Holds({64}, std::vector(64, 9.0 * static_cast<double>(n * (n - 1)))));
    return session.peak_bytes();
  };
  const auto few = bytes_for(100);
  EXPECT_GT(few, 0);
  EXPECT_EQ(bytes_for(100'000), few);
}

TEST_P(Derivatives, AValueWithoutATangentMakesNoNanOfAnInfinity) {
  const auto sum = [](const Values& x) { return Values{x[0] * 2 + Sqrt(x[1]) * Log(x[1] + 1)}; };
  const Tensor zero = Make({}, {0});
  EXPECT_THAT(
      RunOnce(JvpGraph(GraphOf(sum, {zero, zero}), {.wrt = {"x0"}}),
              {{"x0", zero}, {"x1", zero}, {"x0_tangent", Make({}, {4})}}, options())["y0_tangent"],
      Holds({}, {8}));
}

TEST_P(Derivatives, AHessianHasABlockForEachPair) {
  const auto energy = [](const Values& x) { return Values{Sum(x[0] * x[0], {-1}) * Exp(x[1])}; };
  const Tensors x = {Make({2, 2}, {1, 2, 3, 4}), Make({2}, {0, 0})};
  NamedTensors found = RunOnce(HessianGraph(GraphOf(energy, x), {.batch_dims = 1}),
                               {{"x0", x[0]}, {"x1", x[1]}}, options());
  EXPECT_THAT(found["d2_y0_d_x0_d_x0"], Holds({2, 2, 2}, {2, 0, 0, 2, 2, 0, 0, 2}));
  EXPECT_THAT(found["d2_y0_d_x0_d_x1"], Holds({2, 2}, {2, 4, 6, 8}));
  EXPECT_THAT(found["d2_y0_d_x1_d_x0"], Holds({2, 2}, {2, 4, 6, 8}));
  EXPECT_THAT(found["d2_y0_d_x1_d_x1"], Holds({2}, {5, 25}));
}

TEST_P(Derivatives, AJacobianInsideAGraphMayHaveAComplexOutput) {
  for (const JacobianMode mode : {JacobianMode::kForward, JacobianMode::kReverse}) {
    const auto slope = [&](const Values& x) {
      return Values{Jacobian(Complex(x[0] * x[0], x[0] * 5), x[0], 0, mode)};
    };
    EXPECT_THAT(Evaluate(slope, {Make({2}, {1, 3})})[0], Holds({2, 2}, {2, 5, 0, 0, 0, 0, 6, 5}));
  }
}

TEST_P(Derivatives, AJacobianTooLargeForMemoryIsRefused) {
  const Tensors x = {Make({300'000}, std::vector(300'000, 1.0))};
  const auto sine = [](const Values& in) { return Values{Sin(in[0])}; };
  const auto run = [&](int batch_dims) -> absl::StatusOr<Tensors> {
    COFACTOR_ASSIGN_OR_RETURN(
        const Session session,
        Session::Create(JacobianGraph(GraphOf(sine, x), {.batch_dims = batch_dims}), options()));
    return RunInOrder(session, x);
  };
  EXPECT_TRUE(absl::IsResourceExhausted(run(0).status())) << ErrorOf(run(0));
  EXPECT_EQ(ErrorOf(run(1)), "no error");
}

COFACTOR_TEST_ON_DEVICES(Derivatives);

TEST(Jacobian, NamesWhatItRefuses) {
  const auto centred = [](const Values& x) { return Values{x[0] - Sum(x[0], {0}, true)}; };
  const Graph graph =
      Must(GraphOf(centred, {Make({2, 2}, {1, 2, 3, 4}), Tensor::Scalar(1), MakeComplex({}, {1})}));
  const auto error = [&](const JacobianOptions& options) {
    return ErrorOf(JacobianGraph(graph, options));
  };
  EXPECT_THAT(error({.wrt = {"x0"}, .batch_dims = 1}), HasSubstr("ReduceSum \"n\" may mix"));
  EXPECT_THAT(error({.wrt = {"x0"}, .batch_dims = 3}), HasSubstr("batch_dims is 3"));
  EXPECT_THAT(error({.wrt = {"x1"}}), AllOf(HasSubstr("\"x1\""), HasSubstr("int32")));
  EXPECT_THAT(error({.wrt = {"x2"}}), AllOf(HasSubstr("\"x2\""), HasSubstr("needs real inputs")));
  EXPECT_THAT(error({.wrt = {"z"}}), HasSubstr("\"z\""));
  EXPECT_THAT(error({.wrt = {"x0"}, .of = {"z"}}), HasSubstr("no output \"z\""));
}

}  // namespace
}  // namespace cofactor::testing
