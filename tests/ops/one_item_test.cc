// Regions of one item, whose machine code puts the numbers of rows or columns into vectors.
#include "support/random_graph.h"
#include "support/unfused.h"

#ifdef __x86_64__
#include "cofactor/ops/fusion/cpu/x86/lower.h"
#include "cofactor/ops/fusion/ir/symbol.h"
#endif

namespace cofactor::testing {
namespace {

class OneItem : public DeviceTest {
 protected:
  // A constant with many zeros and some ones.
  Value Sparse(Value like, int n, std::mt19937& choices) {
    std::vector<double> numbers(static_cast<size_t>(n) * n);
    for (double& x : numbers) x = std::array{0.0, 0.0, 0.0, 1.0, -0.5, 0.25}[choices() % 6];
    return like.builder().Constant(Make({n, n}, numbers, like.dtype()));
  }

  // From an n×n matrix to another that is not much larger. `wide` has n rows.
  Value Step(Value a, Value wide, int n, std::mt19937& choices) {
    const double scale = 1.0 / n;
    switch (choices() % 9) {
      case 0: return MatMul(a, a) * scale;
      case 1: return MatMul(a, MatrixTranspose(a)) * scale;
      case 2: return MatMul(Sparse(a, n, choices), a) * scale + a;
      case 3: return MatMul(MatrixTranspose(a), Sparse(a, n, choices)) * scale - a;
      case 4: return a + MatMul(wide * Sum(a, {1}, true), MatrixTranspose(wide)) * (scale / 40);
      case 5: return Where(Less(a, MatrixTranspose(a) - 0.001), Tanh(a), Abs(a) * -0.5);
      case 6:
        return Concat({Slice(a, 1, 1, n), Sqrt(Exp(Tanh(Slice(a, 1, 0, 1))))}, 1) / (2 + Sin(a));
      case 7: return Solve(Tanh(a) * scale + EyeLike(a) * 2, a);
      default: return Slice(a, 0, -1, INT64_MIN, -1) * Slice(a, 0, 0, 1);
    }
  }

  Random random_{3};
};

// COFACTOR_SEEDS asks for more of them.
TEST_P(OneItem, RandomMatrixProgramsAgree) {
  const char* const asked = std::getenv("COFACTOR_SEEDS");
  const int seeds = asked != nullptr ? std::stoi(asked) : (on_gpu() ? 4 : 60);
  for (int seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    const int n = 2 + seed % 11;
    const DType dtype = seed % 2 == 0 ? kFloat32 : kFloat64;
    const auto program = [&](const Values& x) {
      std::mt19937 choices(seed);
      const auto step = [&](Value a) { return Step(Step(a, x[1], n, choices), x[1], n, choices); };
      const Value first = step(x[0]);
      if (seed % 3 == 0) return Values{first, step(first)};
      const Values y = Scan({first}, {x[2]}, [&](const Values& c, const Values& z) {
        const Value next = Tanh(step(c[0] * first + z[0]));
        return Values{next, next - z[0]};
      });
      return Values{step(y[0]) + first, y[1]};
    };
    const Tensors inputs = {Noise({n, n}, dtype, random_),
                            Noise({n, 17 + seed % 13}, dtype, random_),
                            Noise({3, n, n}, dtype, random_)};
    ExpectSameAsUnfused(n < 8 ? WithGradient(program) : program, inputs, options(),
                        20'000 * EpsilonOf(dtype), IllConditioned::kIsLeftOut);
  }
}

TEST_P(OneItem, NanStaysInItsOwnRowAndColumn) {
  const auto graph = [](const Values& x) {
    return Values{MatMul(x[0] * 2, MatrixTranspose(x[0])) + 1};
  };
  std::vector<double> numbers(36, 1);
  numbers[2 * 6 + 4] = NAN;
  std::vector<double> wanted(36, 13);
  for (int i = 0; i < 6; ++i) wanted[2 * 6 + i] = wanted[i * 6 + 2] = NAN;
  for (const DType dtype : {kFloat32, kFloat64})
    EXPECT_THAT(Evaluate(graph, {Make({6, 6}, numbers, dtype)})[0], Holds({6, 6}, wanted));
}

COFACTOR_TEST_ON(OneItem, ::testing::ValuesIn(AllFusedTargets()));

#ifdef __x86_64__
TEST(PackIntoVectors, AProductTakesOneInstructionForEachRowAndTerm) {
  using namespace fusion;
  constexpr int kOrder = 8;
  const Argument matrix = {0, kFloat32, kOrder * kOrder};
  ItemProgram program = {kFloat32, {matrix, matrix}, {matrix}};
  Recorder recorder(program);
  for (int e = 0; e < matrix.size; ++e) {
    ScalarIds row;
    ScalarIds column;
    for (int k = 0; k < kOrder; ++k) {
      row.push_back(recorder.Append({.op = ScalarOp::kLoad, .element = e / kOrder * kOrder + k}));
      column.push_back(recorder.Append(
          {.op = ScalarOp::kLoad, .target = 1, .element = k * kOrder + e % kOrder}));
    }
    recorder.Append({ScalarOp::kStore, {recorder.Dot(row, column), -1, -1, -1}, 0, e});
  }
  recorder.Finish();
  std::map<ScalarOp, int> counts;
  for (const Instruction& i : x86::Lower(program, x86::Items::kOne).code) ++counts[i.op];
  EXPECT_EQ(counts[ScalarOp::kMul] + counts[ScalarOp::kMulAdd], kOrder * kOrder);
  EXPECT_EQ(counts[ScalarOp::kPermute] + counts[ScalarOp::kMerge], 0);
  EXPECT_EQ(counts[ScalarOp::kStore], kOrder);
}
#endif

}  // namespace
}  // namespace cofactor::testing
