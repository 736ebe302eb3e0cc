// The C++ samples of the manual, letter for letter.
#include <thread>

#include "support/device_test.h"

namespace cofactor::testing {
namespace {

TEST(Manual, AGraphAndItsGradient) {
  const Tensor tensor = Make({1, 2, 2}, {2, 0, 0, 4}, kFloat32);

  cofactor::GraphBuilder g;
  auto a = g.Input("a", cofactor::kFloat32, {"batch", 2, 2});
  auto loss = Sum(Inverse(a) * 0.5);
  g.Output("loss", loss);
  g.Output("a_grad", Grad(loss, a));
  auto session = cofactor::Session::Create(g.Build(), {.device = "cpu"});
  auto outputs = session->Run({{"a", tensor}});

  EXPECT_THAT(Must(outputs)["loss"], Holds({}, {0.375}));
  EXPECT_THAT(Must(outputs)["a_grad"], Holds({1, 2, 2}, {-0.125, -0.0625, -0.0625, -0.03125}));
}

TEST(Manual, StoppingARun) {
  const NamedTensors inputs = {{"x0", Tensor::Scalar(INT64_MAX)}};
  const auto idle = [](const Values& x) {
    return For(x[0], x, [](Value, const Values& carried) { return carried; });
  };
  const Session session = Must(Session::Create(GraphOf(idle, {inputs.at("x0")})));
  absl::Status status;

  std::jthread worker([&](std::stop_token token) {
    const cofactor::CancellationScope on_request(std::move(token));
    const cofactor::CancellationScope in_time(std::chrono::seconds(60));
    status = session.Run(inputs).status();
  });
  worker.request_stop();

  worker.join();
  EXPECT_TRUE(absl::IsCancelled(status)) << status;
}

TEST(Manual, Training) {
  GraphBuilder g;
  const Value level = g.Constant(Tensor::Scalar(0.0), "level");
  const Value error = g.Input("z", kFloat64, {3}) - level;
  g.Output("loss", error * error);
  const Graph graph = Must(g.Build());
  const Tensor measurements = Make({3}, {1, 2, 6});

  absl::StatusOr<cofactor::FitResult> result =
      cofactor::Fit(graph, {{"z", measurements}},
                    {.loss = "loss", .wrt = {"level"}, .optimizer = cofactor::Optimizer::kLbfgs});

  EXPECT_THAT(Must(result).weights["level"], Holds({}, {3}, 1e-7));
}

}  // namespace
}  // namespace cofactor::testing
