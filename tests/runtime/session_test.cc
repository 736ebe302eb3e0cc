#include <random>

#include "absl/cleanup/cleanup.h"
#include "cofactor/runtime/session/arena_layout.h"
#include "support/device_test.h"

namespace cofactor::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Running : public DeviceTest {};

TEST_P(Running, OneSessionTakesMoreShapesThanItKeepsPlansFor) {
  GraphBuilder g;
  const Value x = g.Input("x", kFloat64, {"batch", 1, 1});
  g.Output("y", Sum(Reshape(Inverse(x), ShapeOf(x, 0, 1))));
  const Session session = Must(Session::Create(g.Build(), options()));
  for (int round = 0; round < 80; ++round) {
    const int64_t batch = round % 40;
    EXPECT_THAT(
        Must(session.Run({{"x", Make({batch, 1, 1}, std::vector<double>(batch, 0.5))}}))["y"],
        Holds({}, {2.0 * (round % 40)}));
  }
}

TEST_P(Running, ShapesMayDependOnInputsAndOnComputedData) {
  GraphBuilder g;
  const Value x = g.Input("x", kFloat64, {6});
  const Value head = Apply("Slice", {x, g.Vector({0}), Cast(Max(x, {0}, true), kInt64)});
  g.Output("head", head * 2);
  g.Output("folded", Reshape(x, g.Input("shape", kInt64, {2})));
  const Session session = Must(Session::Create(g.Build(), options()));
  for (const int64_t n : {2, 3, 2}) {
    const std::vector<double> values(6, static_cast<double>(n));
    NamedTensors outputs =
        Must(session.Run({{"x", Make({6}, values)}, {"shape", Tensor::Vector<int64_t>({n, -1})}}));
    EXPECT_THAT(outputs["head"], Holds({n}, std::vector<double>(n, 2 * values[0])));
    EXPECT_THAT(outputs["folded"], Holds({n, 6 / n}, values));
  }
}

TEST_P(Running, OutputsMayRepeatOrBeInputsOrConstants) {
  const auto outputs = [](const Values& x) {
    const Value twice = x[0] * 2;
    return Values{twice, Reshape(twice, Shape{1, 2}), twice,
                  x[0],  ScalarLike(x[0], 3) + 1,     twice + 1};
  };
  const Tensor input = Make({2}, {1, 2});
  const Tensors found = Evaluate(outputs, {input});
  EXPECT_THAT(found, ElementsAre(Holds({2}, {2, 4}), Holds({1, 2}, {2, 4}), Holds({2}, {2, 4}),
                                 Holds({2}, {1, 2}), Holds({}, {4}), Holds({2}, {3, 5})));
  EXPECT_NE(found[3].data(), input.data());
  EXPECT_NE(found[0].data(), found[2].data());
}

TEST_P(Running, OutputsAreOnTheDeviceIfAnInputIs) {
  const Tensor input = Make({1}, {1});
  const Session session = Must(
      Session::Create(GraphOf([](const Values& x) { return Values{-x[0]}; }, {input}), options()));
  EXPECT_TRUE(Must(RunInOrder(session, {input}))[0].device().is_cpu());
  EXPECT_EQ(Must(RunInOrder(session, {Must(input.To(session.device()))}))[0].device(),
            session.device());
}

TEST_P(Running, AnInputWithADefaultMayBeLeftOut) {
  GraphBuilder g;
  g.Output("y", g.Input("w", {kFloat64, Dims{}}, Tensor::Scalar(2.0)) + 1);
  const Session session = Must(Session::Create(g.Build(), options()));
  EXPECT_THAT(Must(session.Run({}))["y"], Holds({}, {3}));
  EXPECT_THAT(Must(session.Run({{"w", Tensor::Scalar(5.0)}}))["y"], Holds({}, {6}));
}

TEST_P(Running, WrongTensorsAreRefusedWithBothTypes) {
  GraphBuilder g;
  const Value a = g.Input("a", kFloat64, {"n", 1});
  g.Output("y", a + g.Input("b", kFloat64, {"n"}));
  const Session session = Must(Session::Create(g.Build(), options()));
  const Tensor column = Make({1, 1}, {1});
  EXPECT_EQ(ErrorOf(session.Run({{"a", column}})),
            "input \"b\" is missing: the model needs float64[n]");
  EXPECT_EQ(ErrorOf(session.Run({{"c", column}})),
            "the model has no input \"c\"; its inputs are \"a\", \"b\"");
  EXPECT_EQ(ErrorOf(session.Run({{"a", column}, {"b", Make({1}, {1}, kInt32)}})),
            "input \"b\" is int32[1], but the model needs float64[n]");
  EXPECT_EQ(ErrorOf(session.Run({{"a", column}, {"b", Make({2}, {1, 2})}})),
            "input \"b\" is float64[2] with n = 2, but n = 1 in input \"a\"");
  Tensors outputs = {Make({1}, {0})};
  EXPECT_THAT(ErrorOf(session.Run(std::array{column, Make({1}, {1})}, outputs)),
              HasSubstr("is float64[1], but the result is float64[1,1]"));
}

TEST_P(Running, ALongChainNeedsOneBufferBesideItsInputAndOutput) {
  const auto chain = [](const Values& x) {
    Value y = x[0];
    for (int i = 0; i < 50; ++i) y = -Reshape(y, i % 2 == 0 ? Shape{100, 100} : Shape{10000});
    return Values{y};
  };
  const Tensor input = Make({10000}, std::vector<double>(10000, 1));
  const Session session = Must(Session::Create(GraphOf(chain, {input}), options()));
  EXPECT_EQ(Elements(Must(RunInOrder(session, {input}))[0]), Elements(input));
  EXPECT_NEAR(session.peak_bytes(), 3 * input.bytes(), Provider::kAlignment);
}

TEST_P(Running, RandomGraphsGiveTheSameBitsPlannedAndNodeByNode) {
  for (int seed = 0; seed < 20; ++seed) {
    const auto random_graph = [&](Values pool) {
      std::mt19937 random(seed);
      for (int i = 0; i < 30; ++i) {
        const Value a = pool[random() % pool.size()];
        const Value b = pool[random() % pool.size()];
        const Values choices = {a + b,
                                a * b * 0.1,
                                -a,
                                MatMul(a, b) * 0.1,
                                MatrixTranspose(a),
                                Identity(a),
                                InverseWithInfo(a).result};
        pool.push_back(choices[random() % choices.size()]);
      }
      return Values(pool.end() - 3, pool.end());
    };
    const Tensors inputs = {Make({2, 2, 2}, {1, 2, 3, 5, 8, 1, 2, 9}), Make({2, 2}, {3, 1, 4, 1})};
    SessionOptions general = options();
    general.node_by_node = true;
    const Tensors expected = Must(Try(random_graph, inputs, general));
    for (size_t i = 0; const Tensor& found : Evaluate(random_graph, inputs)) {
      EXPECT_THAT(found, Holds(expected[i].shape(), Elements(expected[i]), 0)) << seed;
      ++i;
    }
  }
}

TEST_P(Running, AnImpossibleAllocationIsAnErrorAndTheSessionLivesOn) {
  GraphBuilder g;
  g.Output("y", Expand(g.Input("x", kFloat64, {}), g.Input("shape", kInt64, {1})));
  const Session session = Must(Session::Create(g.Build(), options()));
  const auto run = [&](int64_t size) {
    return session.Run({{"x", Tensor::Scalar(1.0)}, {"shape", Tensor::Vector<int64_t>({size})}});
  };
  EXPECT_TRUE(absl::IsResourceExhausted(run(int64_t{1} << 47).status()))
      << ErrorOf(run(int64_t{1} << 47));
  EXPECT_THAT(Must(run(2))["y"], Holds({2}, {1, 1}));
}

TEST_P(Running, TheMemoryLimitCountsWhatIsHeldAndARefusalLeavesNothingBehind) {
  GraphBuilder g;
  const Value wide = Expand(g.Input("x", kFloat64, {}), g.Input("shape", kInt64, {1}));
  g.Output("y", Sum(CumSum(wide, 0)));
  const Session session = Must(Session::Create(g.Build(), options()));
  const auto run = [&](int64_t size) {
    return session.Run({{"x", Tensor::Scalar(1.0)}, {"shape", Tensor::Vector<int64_t>({size})}});
  };
  SetMemoryLimit(10 << 20);
  const absl::Cleanup lift = [] { SetMemoryLimit(0); };
  for (int round = 0; round < 3; ++round) {
    EXPECT_THAT(ErrorOf(run(2 << 20)), HasSubstr("the limit is 10485760"));
    {
      const Tensor other = Must(Tensor::Allocate(kUint8, {7 << 20}, session.device()));
      EXPECT_TRUE(absl::IsResourceExhausted(run(400'000).status()));
    }
    EXPECT_THAT(Must(run(4))["y"], Holds({}, {10}));
  }
  EXPECT_THAT(Must(run(400'000))["y"], Holds({}, {200'000 * 400'001.0}));
}

COFACTOR_TEST_ON(Running, ::testing::Values("cpu", "cuda"));

TEST(ArenaLayout, LiveBlocksNeverOverlapAndGapsAreReused) {
  std::mt19937 random(6);
  ArenaLayout arena;
  std::map<size_t, size_t> live;
  for (int step = 0; step < 2000; ++step) {
    const size_t bytes = 1 + random() % 3000;
    ASSERT_TRUE(live.emplace(arena.Allocate(bytes), bytes).second);
    for (size_t end = 0; const auto& [offset, size] : live)
      ASSERT_GE(offset, std::exchange(end, offset + size));
    if (live.size() < 10) continue;
    const auto freed =
        live.extract(std::next(live.begin(), static_cast<int>(random() % live.size())));
    arena.Free(freed.key(), freed.mapped());
  }
  EXPECT_LT(arena.size(), 2 * 10 * 3072);
}

TEST(ThreadPool, CoversEachItemOnceAndKeepsSmallWorkOnTheCaller) {
  for (const int64_t count : {0, 1, 7, 100'000}) {
    std::vector<int> visits(count);
    ParallelFor(4, count, 1'000'000, [&](int64_t begin, int64_t end, int worker) {
      EXPECT_LT(worker, ThreadsWorthUsing(4, count, 1'000'000));
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    EXPECT_EQ(std::ranges::count(visits, 1), count);
  }
  EXPECT_EQ(ThreadsWorthUsing(4, 100, 10), 1);
}

}  // namespace
}  // namespace cofactor::testing
