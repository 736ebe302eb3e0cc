// One session in a service: many threads, changing shapes, and a long life.
#include <malloc.h>

#include <thread>

#include "absl/cleanup/cleanup.h"
#include "support/random_graph.h"

namespace cofactor::testing {
namespace {

class Serving : public DeviceTest {
 protected:
  static Session OpenSession(const GraphFunction& function) {
    GraphBuilder g;
    const Value a = g.Input("a", kFloat64, {"batch", "n", "n"});
    for (int i = 0; const Value output : function({a})) g.Output(absl::StrCat("y", i++), output);
    return Must(Session::Create(g.Build(), options()));
  }

  // In the bits of all outputs, or as the error's message.
  static std::string Outcome(const Session& session, const Tensor& a) {
    const absl::StatusOr<Tensors> outputs = RunInOrder(session, {a});
    std::string bits = ErrorOf(outputs);
    for (const Tensor& y : outputs.value_or(Tensors()))
      bits.append(static_cast<const char*>(y.data()), y.bytes());
    return bits;
  }

  Random random_{5};
};

TEST_P(Serving, SixteenThreadsWithChangingShapesGetTheSerialResults) {
  const auto function = [](const Values& x) {
    const Value y = For(x[0].builder().Scalar(2, kInt64), x, [&](Value, const Values& carried) {
      return Values{MatMul(Inverse(carried[0]), x[0]) + x[0]};
    })[0];
    return Values{Svd(y).s, Grad(Sum(Inverse(x[0]) * x[0]), x[0])};
  };
  // More shapes than there are plans; every tier; work for the pool; and a matrix that fails.
  Tensors inputs = {Make({2, 1, 1}, {1, 0}), RandomBatch(2000, 3, kFloat64, random_),
                    RandomBatch(3, 40, kFloat64, random_), RandomBatch(1, 200, kFloat64, random_)};
  for (int count = 1; count < 20; ++count)
    inputs.push_back(RandomBatch(count, 2 + count % 2, kFloat64, random_));
  std::vector<std::string> serial;
  for (const Session alone = OpenSession(function); const Tensor& a : inputs)
    serial.push_back(Outcome(alone, a));
  ASSERT_THAT(serial[0], ::testing::HasSubstr("matrix [1] is singular"));
  ASSERT_TRUE(serial[3].starts_with("no error"));

  const Session shared = OpenSession(function);
  std::vector<std::jthread> threads(16);
  for (size_t t = 0; t < threads.size(); ++t) {
    threads[t] = std::jthread([&, t] {
      for (size_t round = 0; round < inputs.size(); ++round) {
        const size_t i = (round * (t + 1) + t) % inputs.size();
        EXPECT_TRUE(Outcome(shared, inputs[i]) == serial[i]) << ToString(inputs[i].type());
      }
    });
  }
}

TEST_P(Serving, MemoryStaysFlatOverAHundredThousandRuns) {
  const auto heap_bytes = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const Session session =
      OpenSession([](const Values& x) { return Values{MatMul(Inverse(x[0]), x[0]) * 2}; });
  Tensors inputs = {Make({1, 2, 2}, {0, 0, 0, 0})};
  while (inputs.size() < 40)
    inputs.push_back(RandomBatch(static_cast<int>(inputs.size()), 2, kFloat64, random_));
  // A tensor that is lost on either device would soon use this up.
  SetMemoryLimit(4 << 20);
  const absl::Cleanup lift = [] { SetMemoryLimit(0); };
  size_t settled = 0;
  for (int run = 0; run < 110'000; ++run) {
    if (run == 10'000) settled = heap_bytes();
    // One run in 50 makes a plan, and one in 2000 fails.
    const size_t i = run % 50 == 0 ? run / 50 % inputs.size() : 1 + run % 4;
    ASSERT_EQ(RunInOrder(session, {inputs[i]}).ok(), i != 0) << run;
  }
  // A sanitizer's heap reports 0, and is checked for leaks at the exit.
  EXPECT_LE(heap_bytes(), settled + 100'000);
}

COFACTOR_TEST_ON_DEVICES(Serving);
COFACTOR_TEST_FUSED_ON_GPU(Serving);

}  // namespace
}  // namespace cofactor::testing
