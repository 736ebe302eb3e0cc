// Generated C under the sanitizers, against a session.
#include <set>

#include "support/generated_c.h"
#include "support/random_graph.h"
#include "support/rule_cases.h"
#include "support/unfused.h"

namespace cofactor::testing {
namespace {

using ::testing::HasSubstr;

void ExpectSameInC(const GraphFunction& function, const Tensors& inputs, double tolerance,
                   bool fuse = true, IllConditioned ill_conditioned = IllConditioned::kFails) {
  const Graph graph = Must(GraphOf(function, inputs));
  ExpectAgreesWithUnfused(graph, inputs,
                          Must(RunAsC(graph, inputs, {.fuse = fuse}, kSanitizingCompiler)),
                          tolerance, ill_conditioned);
}

// Many cases share one program, since each takes a while to compile.
void ExpectAllSameInC(std::span<const RuleCase> cases, bool fuse) {
  Tensors inputs;
  for (const RuleCase& one : cases)
    std::ranges::copy(one.Inputs() | std::views::values, std::back_inserter(inputs));
  const auto all = [&](const Values& x) {
    Values outputs;
    for (auto next = x.begin(); const RuleCase& one : cases) {
      const Values own(next, next + std::ssize(one.shapes));
      next += std::ssize(own);
      std::ranges::copy(one.function(own), std::back_inserter(outputs));
    }
    return outputs;
  };
  ExpectSameInC(all, inputs, 1e-11, fuse);
}

TEST(GeneratedC, EachOperatorAgreesAsLoopsAndUnrolled) {
  std::vector<RuleCase> cases = RuleCases();
  std::ranges::copy(DiscreteCases(), std::back_inserter(cases));
  std::set<std::string> refused;
  std::erase_if(cases, [&](const RuleCase& one) {
    const std::string error = ErrorOf(GenerateC(one.Build(false)));
    if (error == "no error") return false;
    EXPECT_THAT(error, ::testing::AnyOf(HasSubstr("cannot be written in C"), HasSubstr("with -i")));
    refused.insert(one.op);
    return true;
  });
  // Those that follow Eig have cases in which sizes depend on data.
  EXPECT_THAT(refused, ::testing::ElementsAre("Eig", "Loop", "Range", "RowOrder", "Trilu"));
  constexpr size_t kAtOnce = 60;
  for (size_t first = 0; first < cases.size(); first += kAtOnce) {
    SCOPED_TRACE("from " + cases[first].op);
    for (const bool fuse : {false, true})
      ExpectAllSameInC(std::span(cases).subspan(first, std::min(kAtOnce, cases.size() - first)),
                       fuse);
  }
}

// COFACTOR_SEEDS asks for more of them.
TEST(GeneratedC, RandomProgramsAndTheirGradientsAgree) {
  const char* const asked = std::getenv("COFACTOR_SEEDS");
  Random random(5);
  for (int seed = 0; seed < (asked != nullptr ? std::stoi(asked) : 8) && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    const auto [program, inputs] = RandomProgram(seed, random);
    ExpectSameInC(WithGradient(program), inputs, 20'000 * EpsilonOf(inputs[0].dtype()),
                  seed % 3 != 0, IllConditioned::kIsLeftOut);
  }
}

TEST(GeneratedC, EachFunctionAndCastAgreesAtTheEdgesOfEachType) {
  const std::vector<double> edges = {0,   -0.0, 1,     -1,       2,         -7,
                                     0.5, 127,  -128,  255,      4e4,       -2147483648.0,
                                     3e9, 1e19, -1e19, INFINITY, -INFINITY, NAN};
  const auto n = std::ssize(edges);
  for (const DType dtype : kAllTypes.List()) {
    if (kHalfTypes.Has(dtype) || kComplexTypes.Has(dtype)) continue;
    SCOPED_TRACE(NameOf(dtype));
    const auto all = [&](const Values& x) {
      Values outputs;
      for (const DType to : kAllTypes.List()) {
        if (!kHalfTypes.Has(to)) outputs.push_back(Cast(x[1], to));
      }
      for (const OpDef* op : Registry::Default().ops()) {
        const auto* const rule = op->batch_rule.target<ItemRanks (*)(const NodeView&)>();
        if (rule == nullptr || *rule != EachElement || !op->types.Has(dtype) ||
            op->inputs.size() > 2 || !op->required_attributes.empty() ||
            op->name == "UniformOfWords" || op->name == "Expand")
          continue;
        outputs.push_back(Apply(op->name, Values(x.begin(), x.begin() + std::ssize(op->inputs))));
      }
      return outputs;
    };
    ExpectSameInC(all, {Make({n, 1}, edges, dtype), Make({n}, edges, dtype)},
                  kFloatTypes.Has(dtype) ? 20 * EpsilonOf(dtype) : 0, false);
  }
}

// Added one by one, 0.1f would give 100,958 for each.
TEST(GeneratedC, LongSumsOfFloatsKeepTheirDigits) {
  constexpr int64_t kTerms = 1'000'000;
  const Tensors inputs = {Make({kTerms}, std::vector(kTerms, 0.1), kFloat32)};
  const auto sums = [](const Values& x) {
    const Value ones = x[0] * 0 + 1;
    const Value first = Slice(x[0], 0, 0, 1) * 0;
    const Value scattered =
        Apply("ScatterElements", {first, Cast(ones * 0, kInt64), x[0]}, {{"reduction", "add"}});
    return Values{Concat({Sum(x[0], {}, true), Unsqueeze(MatMul(x[0], ones), {0}), scattered,
                          Slice(CumSum(x[0], 0), 0, -1, INT64_MAX)},
                         0)};
  };
  EXPECT_THAT(Must(RunAsC(GraphOf(sums, inputs), inputs))[0],
              Holds({4}, {1e5, 1e5, 1e5, 1e5}, 1e-6));
  EXPECT_THAT(Must(GenerateC(GraphOf(sums, inputs))).source, ::testing::Not(HasSubstr("double")));
}

TEST(GeneratedC, AFourierTransformMayHaveAnyLength) {
  Random random(1);
  for (const int64_t n : {1, 2, 12, 97, 250}) {
    const auto transforms = [&](const Values& x) {
      const Value spectrum = Apply("DFT", {x[0]}, {{"onesided", 1}});
      const Value length = x[0].builder().Scalar(static_cast<double>(n), kInt64);
      return Values{spectrum, Apply("DFT", {spectrum, length}, {{"onesided", 1}, {"inverse", 1}}),
                    Apply("DFT", {x[1]}), Apply("DFT", {x[1]}, {{"inverse", 1}})};
    };
    ExpectSameInC(transforms, {Noise({3, n, 1}, kFloat64, random), Noise({n, 2}, kFloat64, random)},
                  1e-12);
  }
}

TEST(GeneratedC, EachCheckHasItsOwnCode) {
  const auto checks = [](const Values& x) {
    const auto named = [&](const char* name, const std::function<Value()>& build) {
      const GraphBuilder::Scope scope(x[0].builder(), name);
      return build();
    };
    const Value positive =
        named("sign", [&] { return Require(x[3], Greater(x[3], 0), "it must be positive"); });
    return Values{named("gain", [&] { return Inverse(x[0]); }) +
                      named("root", [&] { return Cholesky(x[1]); }),
                  named("pick", [&] { return Gather(x[0], x[2]); }), positive * 2};
  };
  const Tensors good = {Make({1, 1}, {2}), Make({1, 1}, {4}), Make({}, {-1}, kInt64),
                        Make({2}, {1, 3})};
  const Tensors bad = {Make({1, 1}, {0}), Make({1, 1}, {-4}), Make({}, {1}, kInt64),
                       Make({2}, {1, -3})};
  const std::array messages = {"Inverse \"gain\": a matrix is singular",
                               "Cholesky \"root\": a matrix is not positive definite",
                               "Gather \"pick\": an index is out of range",
                               "Require \"sign\": it must be positive"};
  for (const bool fuse : {false, true}) {
    EXPECT_THAT(Must(RunAsC(GraphOf(checks, good), good, {.fuse = fuse}))[0], Holds({1, 1}, {2.5}));
    for (size_t i = 0; i < good.size(); ++i) {
      Tensors inputs = good;
      inputs[i] = bad[i];
      EXPECT_THAT(ErrorOf(RunAsC(GraphOf(checks, good), inputs, {.fuse = fuse})),
                  HasSubstr(messages[i]));
    }
  }
}

TEST(GeneratedC, CarriedValuesMayChangePlaces) {
  const auto graph = [](const Values& x) {
    return For(x[2], {x[0], x[1], x[0]},
               [](Value, const Values& c) { return Values{c[1], c[2] + c[0], c[0]}; });
  };
  for (const double count : {-1, 7})
    ExpectSameInC(graph, {Make({2}, {1, 2}), Make({2}, {3, 5}), Make({}, {count}, kInt64)}, 0);
}

TEST(GeneratedC, ItsLengthDoesNotGrowWithTheSizes) {
  const auto length = [](int64_t n) {
    const auto graph = [](const Values& x) {
      const Value a = MatMul(x[0], MatrixTranspose(x[0])) + EyeLike(x[0]);
      return Values{Solve(a, Softmax(x[0])) + RandomNormal(ShapeOf(a), kFloat64), Svd(a).s,
                    MatrixExp(a)};
    };
    return Must(GenerateC(GraphOf(graph, {Must(Tensor::Allocate(kFloat64, {n, n}))})))
        .source.size();
  };
  EXPECT_LT(length(3000), length(300) * 1.05);
}

}  // namespace
}  // namespace cofactor::testing
