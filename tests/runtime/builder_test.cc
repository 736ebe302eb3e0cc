#include <Eigen/Core>

#include "support/device_test.h"

namespace cofactor::testing {
namespace {

using ::testing::HasSubstr;

std::string TypeOf(Value value) { return ToString(value.info().type); }

TEST(Builder, FollowsNamedDimensionsThroughShapeArithmetic) {
  GraphBuilder g;
  const Value x = g.Input("x", kFloat32, {"batch", 4, 6});
  EXPECT_EQ(TypeOf(Reshape(x, Concat({Slice(ShapeOf(x), 0, 0, 1), g.Vector({-1})}, 0))),
            "float32[batch,24]");
  EXPECT_EQ(TypeOf(Reshape(x, Shape{-1, 3, 8})), "float32[batch,3,8]");
  EXPECT_EQ(TypeOf(MatMul(x, MatrixTranspose(x))), "float32[batch,4,4]");
  EXPECT_EQ(TypeOf(LuFactor(x).pivots), "int32[batch,4]");
}

TEST(Builder, DifferentlyNamedDimensionsMayBeEqualOrOne) {
  GraphBuilder g;
  const Value x = g.Input("x", kFloat32, {"a", "a", "a", 1});
  EXPECT_EQ(TypeOf(x + g.Input("y", kFloat32, {"a", "b", 5, "c"})), "float32[a,?,5,c]");
}

TEST(Builder, ReportsTheFirstMistakeWithItsOperatorAndShapes) {
  GraphBuilder g;
  const Value a = g.Input("a", kFloat32, {"batch", 3, 3});
  const Value loss = Sum(Inverse(Solve(a, g.Input("b", kFloat32, {4, 1})) * 0.5));
  g.Output("gradient", Tril(EyeLike(Grad(loss, a))));
  EXPECT_EQ(ErrorOf(g.Build()),
            "Solve \"node_0\": A has order 3, but B has 4 rows (inputs: \"a\" float32[batch,3,3], "
            "\"b\" float32[4,1])");
}

TEST(Builder, RefusesWhatDoesNotFitAnOperator) {
  const auto error = [](const GraphFunction& function) {
    return ErrorOf(GraphOf(
        function, {Make({1, 1}, {1}), Make({1, 1}, {1}, kFloat32), Make({1, 1}, {1}, kInt32)}));
  };
  EXPECT_THAT(error([](const Values& x) { return Values{x[0] + x[1]}; }),
              HasSubstr("the types float64 and float32 differ"));
  EXPECT_THAT(error([](const Values& x) { return Values{Inverse(x[2])}; }),
              HasSubstr("A is int32, but must be one of float32"));
  EXPECT_THAT(error([](const Values& x) { return Values{Solve(x[0], {})}; }),
              HasSubstr("the input B is missing"));
  EXPECT_THAT(error([](const Values& x) { return ApplyAll("Det", x); }),
              HasSubstr("takes at most 1"));
  EXPECT_THAT(error([](const Values& x) { return ApplyAll("Det", {x[0]}, {{"fast", 1}}); }),
              HasSubstr("\"fast\" is not supported"));
  EXPECT_THAT(error([](const Values& x) { return ApplyAll("Concat", {x[0]}, {{"axis", 0.5}}); }),
              HasSubstr("must be an integer"));
  EXPECT_THAT(error([](const Values& x) { return ApplyAll("Invert", {x[0]}); }),
              HasSubstr("no operator \"Invert\""));
  EXPECT_THAT(error([](const Values& x) {
                return Values{Expand(x[0], x[0].builder().Vector({1L << 40, 1L << 40}))};
              }),
              HasSubstr("too large"));
  GraphBuilder other;
  EXPECT_THAT(error([&](const Values& x) { return Values{x[0] + other.Scalar(1, kFloat64)}; }),
              HasSubstr("another GraphBuilder"));
}

TEST(Registry, RefusesASecondDefinition) {
  EXPECT_THAT(ErrorOf(Registry::Default().AddOp(*Registry::Default().FindOp("Add"))),
              HasSubstr("already registered"));
}

TEST(Tensor, ViewsOrCopiesEigenMatrices) {
  Eigen::Matrix<double, 2, 3, Eigen::RowMajor> rows{{1, 2, 3}, {4, 5, 6}};
  const Tensor view = Must(Tensor::WrapMatrix(rows));
  EXPECT_EQ(view.data(), rows.data());
  EXPECT_THAT(view, Holds({2, 3}, {1, 2, 3, 4, 5, 6}));
  EXPECT_THAT(Must(Tensor::CopyMatrix(Eigen::MatrixXd(rows))), Holds({2, 3}, {1, 2, 3, 4, 5, 6}));
  auto block = rows.leftCols(2);
  EXPECT_THAT(ErrorOf(Tensor::WrapMatrix(block)), HasSubstr("not contiguous"));
  EXPECT_THAT(Must(Tensor::CopyMatrix(block)), Holds({2, 2}, {1, 2, 4, 5}));
}

}  // namespace
}  // namespace cofactor::testing
