#include <thread>

#include "support/device_test.h"

namespace cofactor::testing {
namespace {

using ::testing::HasSubstr;
using namespace std::chrono_literals;

class Cancelling : public DeviceTest {
 protected:
  // The body has no node, so only the check of each iteration can stop it.
  static Session IdleLoop() {
    return Must(Session::Create(ParseOnnxText(R"(<ir_version: 10, opset_import: ["": 20]>
        g (int64 n, double x) => (double y) {
          y = Loop <body = b (int64 i, bool c, double v) => (bool c, double v) {}> (n, "", x)})"),
                                options()));
  }
  static absl::StatusOr<NamedTensors> Iterate(const Session& session, int64_t count) {
    return session.Run({{"n", Tensor::Scalar(count)}, {"x", Tensor::Scalar(3.0)}});
  }
};

TEST_P(Cancelling, AnotherThreadStopsOneRunOfASession) {
  const Session session = IdleLoop();
  absl::Status status;
  std::jthread endless([&](std::stop_token token) {
    const CancellationScope scope(std::move(token));
    status = Iterate(session, INT64_MAX).status();
  });
  EXPECT_THAT(Must(Iterate(session, 1000))["y"], Holds({}, {3}));
  endless.request_stop();
  EXPECT_THAT(Must(Iterate(session, 1000))["y"], Holds({}, {3}));
  endless.join();
  EXPECT_TRUE(absl::IsCancelled(status)) << status;
}

TEST_P(Cancelling, AnOuterLimitHoldsUntilItsScopeEnds) {
  const Session session = IdleLoop();
  {
    const CancellationScope outer(20ms);
    const CancellationScope inner(1h);
    EXPECT_THAT(ErrorOf(Iterate(session, INT64_MAX)), HasSubstr("the time limit of 0.02 s"));
    EXPECT_TRUE(absl::IsDeadlineExceeded(Iterate(session, 1).status()));
  }
  EXPECT_THAT(Must(Iterate(session, 2))["y"], Holds({}, {3}));
}

TEST_P(Cancelling, AStopBeforeAnyNodeLeavesNoFailureBehind) {
  const Tensor singular = Make({2, 2}, {1, 2, 2, 4});
  const auto chain = [](const Values& x) { return Values{Inverse(Inverse(Inverse(x[0])))}; };
  SessionOptions unfused = options();
  unfused.fuse = false;
  for (int allowed = 0; allowed < 4; ++allowed) {
    const Session session = Must(Session::Create(GraphOf(chain, {singular}), unfused));
    {
      const CancellationScope scope([asked = 0, allowed]() mutable {
        return asked++ == allowed ? absl::CancelledError("enough") : absl::OkStatus();
      });
      EXPECT_EQ(ErrorOf(RunInOrder(session, {singular})), "enough");
    }
    EXPECT_THAT(Must(RunInOrder(session, {Make({2, 2}, {2, 0, 0, 4})}))[0],
                Holds({2, 2}, {0.5, 0, 0, 0.25}));
  }
}

COFACTOR_TEST_ON_DEVICES(Cancelling);

}  // namespace
}  // namespace cofactor::testing
