// Vmap where the items go different ways, have state, or cannot be batched.
#include "support/item_by_item.h"

namespace cofactor::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

Tensor Number(double x) { return Make({}, {x}); }

class Batched : public DeviceTest {
 protected:
  // The outputs for these values of x0, and the gradients, which each item has by itself.
  static void ExpectAsInALoop(const GraphFunction& function, const std::vector<double>& values) {
    const Graph graph = Must(GraphOf(function, {Number(0)}));
    std::vector<NamedTensors> items;
    items.reserve(values.size());
    for (const double x : values) items.push_back({{"x0", Number(x)}, {"y0_grad", Number(x + 3)}});
    const NamedTensors expected = RunItemByItem(GradientGraph(graph), items);
    for (const auto& both : {GradientGraph(VmapGraph(graph)), VmapGraph(GradientGraph(graph))})
      EXPECT_TRUE(Agree(RunOnce(both, BatchOfItems(items), options()), expected));
  }
};

Values DoubledPast100(const Values& x) {
  return Loop({}, Less(x[0], 100), x, [](Value, const Values& carried) {
    const Value next = carried[0] * 2;
    return Values{Less(next, 100), next};
  });
}

TEST_P(Batched, TheSideThatAnItemDoesNotTakeSpoilsNoGradient) {
  const auto root = [](const Values& x) {
    return If(
        Greater(x[0], 0), [&] { return Values{Sqrt(x[0])}; },
        [&] { return Values{Log(1 - x[0])}; });
  };
  ExpectAsInALoop(root, {16, -1, 0, 1});
  ExpectAsInALoop(root, {16, 1});
}

TEST_P(Batched, EachItemLeavesItsLoopByItself) { ExpectAsInALoop(DoubledPast100, {3, 200, 60}); }

TEST_P(Batched, ALoopThatWouldNotEndIsLeftToTheItemsThatEnterIt) {
  ExpectAsInALoop(
      [](const Values& x) {
        return If(Greater(x[0], 0), [&] { return DoubledPast100(x); }, [&] { return x; });
      },
      {3, -1, 0, 60});
}

TEST_P(Batched, OnlyAnItemThatStillRunsFailsACheck) {
  const auto roots = [](const Values& x) {
    return For(x[1], {x[0]}, [](Value, const Values& a) { return Values{Cholesky(a[0]) - 1}; });
  };
  const Session session = Must(Session::Create(
      VmapGraph(GraphOf(roots, {Make({1, 1}, {1}), Make({}, {1}, kInt64)})), options()));
  const Tensor a = Make({3, 1, 1}, {-4, 0.25, 676});
  EXPECT_THAT(Must(RunInOrder(session, {a, Make({3}, {0, 1, 3}, kInt64)}))[0],
              Holds({3, 1, 1}, {-4, -0.5, 1}));
  EXPECT_THAT(ErrorOf(RunInOrder(session, {a, Make({3}, {0, 2, 3}, kInt64)})),
              AllOf(HasSubstr("matrix [1] is not positive definite"), HasSubstr("(1 of 3")));
}

TEST_P(Batched, AShapeMayDifferBetweenItemsUntilItIsReduced) {
  ExpectAsInALoop(
      [](const Values& x) { return Values{Sum(Cast(Iota(Cast(x[0], kInt64)), kFloat64) * x[0])}; },
      {2, 0, 5});
}

TEST_P(Batched, ABatchMayBeEmpty) {
  const Graph graph = Must(VmapGraph(GraphOf(DoubledPast100, {Number(0)})));
  EXPECT_THAT(RunOnce(graph, {{"x0", Make({0}, {})}}, options())["y0"].shape(), Shape{0});
}

TEST_P(Batched, EachItemHasItsOwnState) {
  GraphBuilder g;
  const Value x = g.Input("x", kFloat64, {});
  const Value next = g.Input("total", {kFloat64, Dims()}, Number(10)) + x;
  g.Output("y", next * 2);
  g.Output("total_next", next, "total");
  const Session session = Must(Session::Create(VmapGraph(g.Build()), options()));
  const NamedTensors two = {{"x", Make({2}, {1, 2})}};
  const NamedTensors one = {{"x", Make({1}, {5})}};
  EXPECT_THAT(Must(session.Run(two))["y"], Holds({2}, {22, 24}));
  EXPECT_THAT(ErrorOf(session.Run(one)), HasSubstr("reset the state"));
  EXPECT_THAT(Must(session.Run(two))["y"], Holds({2}, {24, 28}));
  session.ResetState();
  EXPECT_THAT(Must(session.Run(one))["y"], Holds({1}, {30}));
}

COFACTOR_TEST_ON_DEVICES(Batched);

TEST(Vmap, InsideAGraphSharesWhatItsBodyCaptures) {
  const auto outer_sums = [](const Values& x) {
    return Vmap({x[0]}, [&](const Values& a) {
      return Vmap({x[1]}, [&](const Values& b) { return Values{a[0] * 10 + b[0]}; });
    });
  };
  const Tensors x = {Make({2}, {1, 2}), Make({3}, {3, 4, 5})};
  EXPECT_THAT(Must(RunInOrder(Must(Session::Create(GraphOf(outer_sums, x))), x))[0],
              Holds({2, 3}, {13, 14, 15, 23, 24, 25}));
}

TEST(Vmap, KnowsNothingOfTheValuesOfAnItem) {
  GraphBuilder g;
  g.Output("y", Vmap({g.Vector({1, 3})}, [&](const Values& n) {
             return Values{Sum(Expand(g.Scalar(5, kFloat64), Unsqueeze(n[0], {0})))};
           })[0]);
  EXPECT_THAT(RunOnce(g.Build(), {}, {})["y"], Holds({2}, {5, 15}));
}

TEST(Vmap, NamesWhatItRefuses) {
  const auto count = [](const Values& x) { return Values{Iota(Cast(x[0] + x[1], kInt64))}; };
  const Graph graph = Must(GraphOf(count, {Number(0), Number(0)}));
  EXPECT_THAT(ErrorOf(VmapGraph(graph)),
              HasSubstr("cannot batch Range \"n\": the shape of its result would differ"));
  EXPECT_THAT(ErrorOf(VmapGraph(graph, {.shared = {"z"}})), HasSubstr("\"z\""));
  EXPECT_THAT(ErrorOf(VmapGraph(graph, {.shared = {"x0", "x1"}})),
              HasSubstr("no input that is not shared"));
}

}  // namespace
}  // namespace cofactor::testing
