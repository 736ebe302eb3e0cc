#include "support/device_test.h"

namespace cofactor::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Stateful : public DeviceTest {
 protected:
  // Adds x to a total that starts at 1, and returns the inverse of that.
  static absl::StatusOr<Graph> Accumulator() {
    GraphBuilder g;
    const Value before = g.Input("total", {kFloat64, Dims{1, 1}}, Make({1, 1}, {1}));
    const Value after = before + g.Input("x", kFloat64, {1, 1});
    g.Output("next", after, "total");
    g.Output("y", Inverse(after));
    return g.Build();
  }

  static absl::StatusOr<Tensors> Add(const Session& session, double x) {
    return RunInOrder(session, {Make({1, 1}, {x})});
  }
};

TEST_P(Stateful, ASessionCarriesItAndAFailureLeavesItAlone) {
  const Session session = Must(Session::Create(Accumulator(), options()));
  EXPECT_THAT(session.state_names(), ElementsAre("total"));
  EXPECT_THAT(Must(Add(session, 1)), ElementsAre(Holds({1, 1}, {0.5})));
  EXPECT_THAT(ErrorOf(Add(session, -2)), HasSubstr("singular"));
  EXPECT_THAT(Must(Add(session, 2)), ElementsAre(Holds({1, 1}, {0.25})));
  EXPECT_THAT(Must(session.State("total")), Holds({1, 1}, {4}));
}

TEST_P(Stateful, ItCanBeSetAndReset) {
  const Session session = Must(Session::Create(Accumulator(), options()));
  ASSERT_EQ(ErrorOf(session.SetState("total", Make({1, 1}, {7}))), "no error");
  EXPECT_THAT(ErrorOf(session.SetState("total", Make({1}, {7}))), HasSubstr("cannot become"));
  EXPECT_THAT(ErrorOf(session.State("sum")), HasSubstr("no state \"sum\"; it has total"));
  EXPECT_THAT(Must(Add(session, 1)), ElementsAre(Holds({1, 1}, {0.125})));
  session.ResetState();
  EXPECT_THAT(Must(session.State("total")), Holds({1, 1}, {1}));
}

COFACTOR_TEST_ON_DEVICES(Stateful);

TEST(State, NeedsAnInputWithADefault) {
  GraphBuilder g;
  g.Output("next", g.Input("total", kFloat64, {}) + 1, "total");
  EXPECT_THAT(ErrorOf(g.Build()), HasSubstr("no input with a default"));
}

}  // namespace
}  // namespace cofactor::testing
