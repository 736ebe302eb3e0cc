// Loops that read rows or fill buffers: their results, and what their gradients cost.
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "support/random_graph.h"

namespace cofactor::testing {
namespace {

using ::testing::HasSubstr;

// A model of z[T,2], x[2] and n, with this body after `i`, `c` and `h` are its inputs.
Graph LoopWith(const std::string& body) {
  return Must(ParseOnnxText(absl::StrCat(R"(<ir_version: 10, opset_import: ["": 20]>
      g (double[T,2] z, double[2] x, int64 n) => (double[2] y, double[T,2] filled)
      <bool yes = {1}, int64 start = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] two = {2},
       int64[2] square = {1, 1}> {
        y, filled, last = Loop(n, yes, x, z, start) <body = b (
            int64 i, bool c, double[2] h, double[T,2] buffer, int64 k)
            => (bool d, double[2] next, double[T,2] written, int64 j) {
          j = Add(k, one))",
                                         body, R"(
          sum = Add(h, row)
          next = Sin(sum)
          place = Reshape(k, square)
          update = Unsqueeze(next, first)
          written = ScatterND(buffer, place, update) }> })")));
}

const std::map<std::string, std::string>& Bodies() {
  static const std::map<std::string, std::string> bodies = {
      {"gather", R"( d = Identity(c)  row = Gather(z, i))"},
      {"backwards", R"( d = Identity(c)  back = Sub(n, j)  row = Gather(z, back))"},
      {"while", R"( d = Less(j, n)  row = Gather(z, k))"},
      {"break", R"( at_end = Equal(j, n)  d = Not(at_end)  row = Gather(z, k))"},
      {"window", R"( d = Identity(c)  begin = Unsqueeze(i, first)  end = Add(begin, two)
                     rows = Slice(z, begin, end, first)  row = ReduceSum<keepdims = 0>(rows, first))"}};
  return bodies;
}

NamedTensors InputsFor(int64_t length, int64_t steps) {
  Random random(3);
  return {{"z", Noise({length, 2}, kFloat64, random)},
          {"x", Make({2}, {0.3, -0.2})},
          {"n", Tensor::Scalar(steps)}};
}

class TidyLoops : public DeviceTest {};

TEST_P(TidyLoops, GiveWhatThePlainLoopWould) {
  constexpr int kLength = 12;
  for (const auto& [name, body] : Bodies()) {
    const Session session = Must(Session::Create(LoopWith(body), options()));
    // The last window of the longest run is cut short.
    for (const int steps : {0, 1, 10, kLength}) {
      SCOPED_TRACE(absl::StrCat(name, ", ", steps, " steps"));
      const NamedTensors inputs = InputsFor(kLength, steps);
      const std::vector<double> z = Elements(inputs.at("z"));
      std::vector<double> h = Elements(inputs.at("x"));
      std::vector<double> filled = z;
      for (int e = 0; e < 2 * steps; ++e) {
        double row = z[name == "backwards" ? 2 * (steps - 1 - e / 2) + e % 2 : e];
        if (name == "window" && e + 2 < 2 * kLength) row += z[e + 2];
        filled[e] = h[e % 2] = std::sin(h[e % 2] + row);
      }
      NamedTensors outputs = Must(session.Run(inputs));
      EXPECT_THAT(outputs["y"], Holds({2}, h));
      EXPECT_THAT(outputs["filled"], Holds({kLength, 2}, filled));
    }
    EXPECT_THAT(ErrorOf(session.Run(InputsFor(kLength, kLength + 1))), HasSubstr("out of range"));
  }
}

TEST_P(TidyLoops, DoNothingAheadThatCouldFailWithoutAnIteration) {
  const auto graph = [](const Values& x) {
    return For(x[2], {x[0]}, [&](Value, const Values& c) {
      return Values{c[0] + Inverse(x[1]) + Gather(x[1], x[2] + 5)};
    });
  };
  const Tensors inputs = {Make({1, 1}, {3}), Make({1, 1}, {0}), Make({}, {0}, kInt64)};
  EXPECT_THAT(Must(RunInOrder(Must(Session::Create(GraphOf(graph, inputs), options())), inputs))[0],
              Holds({1, 1}, {3}));
}

COFACTOR_TEST_ON_DEVICES(TidyLoops);

// The elements of the first results of all steps that a run takes.
int64_t ElementsWritten(const Graph& graph, const NamedTensors& inputs) {
  int64_t total = 0;
  const auto count = [&](const StepTime& step) {
    const std::string_view dims = step.label.substr(step.label.rfind('[') + 1);
    int64_t elements = 1;
    for (const std::string_view size :
         absl::StrSplit(dims, absl::ByAnyChar(",]"), absl::SkipEmpty()))
      elements *= std::stoll(std::string(size));
    total += elements;
  };
  Must(Must(Session::Create(graph, {.fuse = false, .on_step = count})).Run(inputs));
  return total;
}

TEST(GradientsOfLoops, AreRightAndTakeLinearWork) {
  for (const auto& [name, body] : Bodies()) {
    SCOPED_TRACE(name);
    const Graph graph = LoopWith(body);
    EXPECT_TRUE(Must(CheckGradient(graph, InputsFor(12, 10))).passed());
    const auto work = [&](int64_t steps) {
      NamedTensors inputs = InputsFor(steps + 1, steps);
      inputs["y_grad"] = inputs["x"];
      inputs["filled_grad"] = inputs["z"];
      return ElementsWritten(Must(GradientGraph(graph)), inputs);
    };
    EXPECT_LE(work(300), 11 * work(30));
  }
}

TEST(GradientsOfLoops, ThatAreUnrolledTakeLinearWork) {
  const auto work = [](int steps) {
    const auto graph = [&](const Values& x) {
      Value h = Slice(x[0], 0, 0, 1);
      for (int i = 0; i < steps; ++i)
        h = Sin(h + Gather(x[0], h.builder().Scalar(i, kInt64)) * Slice(x[0], 0, i, i + 1));
      return Values{Grad(Sum(h), x[0])};
    };
    const NamedTensors inputs = InputsFor(steps, 0);
    return ElementsWritten(Must(GraphOf(graph, {inputs.at("z")})), {{"x0", inputs.at("z")}});
  };
  EXPECT_LE(work(300), 11 * work(30));
}

TEST(Invariants, AreComputedOnce) {
  const auto graph = [](const Values& x) {
    return Scan({x[0]}, {x[1]}, [&](const Values& c, const Values& z) {
      const Value decay = [&] {
        const GraphBuilder::Scope scope(x[0].builder(), "decay");
        return Exp(x[0]);
      }();
      return Values{c[0] * decay + z[0]};
    });
  };
  const Tensors inputs = {Make({}, {std::log(2)}), Make({3}, {1, 2, 3})};
  int times = 0;
  const auto count = [&](const StepTime& step) {
    times += absl::StrContains(step.label, "decay") ? 1 : 0;
  };
  const Session session =
      Must(Session::Create(GraphOf(graph, inputs), {.fuse = false, .on_step = count}));
  EXPECT_THAT(Must(RunInOrder(session, inputs))[0], Holds({}, {8 * std::log(2) + 11}));
  EXPECT_EQ(times, 1);
}

}  // namespace
}  // namespace cofactor::testing
