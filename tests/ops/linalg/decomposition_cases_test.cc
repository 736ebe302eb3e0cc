// The decompositions on inputs that similar products get wrong: failures, ties, and odd shapes.
#include "support/device_test.h"
#include "support/orders.h"
#include "support/reference.h"

namespace cofactor::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

class DecompositionCase : public DeviceTest {
 protected:
  static GraphFunction All(const std::string& op, const Attributes& attributes = {}) {
    return [=](const Values& x) { return ApplyAll(op, x, attributes); };
  }

  static Tensor GradientOf(const std::function<Value(Value)>& loss, const Tensor& at) {
    return Evaluate([&](const Values& x) { return Values{Grad(loss(x[0]), x[0])}; }, {at})[0];
  }

  static bool Lacks(std::string_view op) { return in_c() && op == "Eig"; }

  Random random_{9};
};

TEST_P(DecompositionCase, SignsAreTheSameOnEveryDevice) {
  COFACTOR_SKIP_IF_FUSED("the operators have no item rule");
  const double r = std::sqrt(0.5);
  EXPECT_THAT(Evaluate(All("Eigh"), {Make({2, 2}, {2, 1, 1, 2})}),
              ElementsAre(Holds({2}, {1, 3}), Holds({2, 2}, {r, r, -r, r}), Holds({}, {0})));
  EXPECT_THAT(Evaluate(All("Svd"), {Make({2, 2}, {0, -2, 3, 0})}),
              ElementsAre(Holds({2, 2}, {0, 1, 1, 0}), Holds({2}, {3, 2}),
                          Holds({2, 2}, {1, 0, 0, -1}), Holds({}, {0})));
  if (Lacks("Eig")) return;
  // A quarter turn has the eigenvalues −i and i.
  EXPECT_THAT(Evaluate(All("Eig"), {Make({2, 2}, {0, -1, 1, 0})}),
              ElementsAre(Holds({2}, {0, -1, 0, 1}), Holds({2, 2}, {r, 0, r, 0, 0, r, 0, -r}),
                          Holds({}, {0})));
}

TEST_P(DecompositionCase, TinyValuesBesideLargeOnesKeepTheirOrderAndDigits) {
  COFACTOR_SKIP_IF_FUSED("the operators have no item rule");
  const Tensor a = Make({3, 3}, {1e-30, 0, 0, 0, 1, 0, 0, 0, 1e-25}, kFloat32);
  EXPECT_THAT(Elements(Evaluate(All("Svd"), {a})[1]), ElementsAre(1, 1e-25F, 1e-30F));
  EXPECT_THAT(Elements(Evaluate(All("Qr"), {Make({2, 2}, {1e30, 0, 0, 1e-30}, kFloat32)})[1]),
              ElementsAre(1e30F, 0, 0, 1e-30F));
}

TEST_P(DecompositionCase, AMatrixThatIsNotFiniteIsAllNanAndItsNeighboursKeepTheirBits) {
  for (const char* op : {"Qr", "Eigh", "Svd", "Eig", "Pinv", "MatrixExp", "Inverse", "Cholesky",
                         "Slogdet", "Cofactor"}) {
    for (const DType dtype : {kFloat32, kComplex128}) {
      for (const int n : {2, 3, 8, 40, 110}) {
        if (Lacks(op) || (in_c() && n != 3)) continue;
        SCOPED_TRACE(absl::StrCat(op, ", ", NameOf(dtype), ", n = ", n));
        random_.complex = dtype == kComplex128;
        Matrices a(4, Matrix::Identity(n, n));
        for (Matrix& matrix : a) matrix = matrix - Gaussian(n, n, random_) * (0.1 / n);
        const Tensors clean = Evaluate(All(op), {Stack(a, dtype)});
        a[1](0, 0) = NAN;
        a[2](n - 1, 0) = random_.complex ? Matrix::Element(0, INFINITY) : INFINITY;
        a[3] = Matrix::Identity(n, n) * 16;
        const Tensors spoilt = Evaluate(
            [&](const Values& x) {
              return ApplyAll(op, x, {}, Registry::Default().FindOp(op)->has_check);
            },
            {Stack(a, dtype)});
        for (size_t output = 0; output < spoilt.size(); ++output) {
          if (spoilt[output].dtype() == kInt32) {
            EXPECT_THAT(spoilt[output], Holds({4}, {0, -1, -1, 0}));
            continue;
          }
          const std::vector<double> found = Elements(spoilt[output]);
          EXPECT_EQ(
              std::memcmp(spoilt[output].data(), clean[output].data(), spoilt[output].bytes() / 4),
              0);
          EXPECT_THAT(std::span(found).subspan(found.size() / 4, found.size() / 2), Each(IsNan()));
        }
      }
    }
  }
}

TEST_P(DecompositionCase, EmptyMatricesAndBatches) {
  const auto none = [](const Shape& shape) { return Holds(shape, {}); };
  const auto identity = Holds({2, 2}, {1, 0, 0, 1});
  const auto success = Holds({}, {0});
  for (const char* op : {"Eigh", "Eig"}) {
    if (Lacks(op)) continue;
    EXPECT_THAT(Evaluate(All(op), {Make({2, 0, 0}, {})}),
                ElementsAre(none({2, 0}), none({2, 0, 0}), Holds({2}, {0, 0})));
    EXPECT_THAT(Evaluate(All(op), {Make({0, 3, 3}, {})}),
                ElementsAre(none({0, 3}), none({0, 3, 3}), none({0})));
  }
  const Tensor tall = Make({2, 0}, {});
  const Tensor wide = Make({0, 2}, {});
  EXPECT_THAT(Evaluate(All("Qr", {{"complete", 1}}), {tall}), ElementsAre(identity, none({2, 0})));
  EXPECT_THAT(Evaluate(All("Qr"), {wide}), ElementsAre(none({0, 0}), none({0, 2})));
  EXPECT_THAT(Evaluate(All("Svd", {{"full_matrices", 1}}), {tall}),
              ElementsAre(identity, none({0}), none({0, 0}), success));
  EXPECT_THAT(Evaluate(All("Svd", {{"full_matrices", 1}}), {wide}),
              ElementsAre(none({0, 0}), none({0}), identity, success));
  EXPECT_THAT(Evaluate(All("Pinv"), {tall}), ElementsAre(none({0, 2}), success));
  EXPECT_THAT(Evaluate(All("Lstsq"), {wide, Make({0, 1}, {})}),
              ElementsAre(Holds({2, 1}, {0, 0}), Holds({}, {0}), none({0}), success));
  for (const Shape& shape : {Shape{2, 0, 0}, Shape{0, 3, 3}})
    EXPECT_THAT(Evaluate(All("MatrixExp"), {Make(shape, {})}), ElementsAre(none(shape)));
}

// Matrix i is i times the identity. The second batch takes more than one of cuSOLVER's calls.
TEST_P(DecompositionCase, VeryLargeBatches) {
  const auto worst_error = [](int count, int m, int n, const std::function<Value(Value)>& values) {
    const auto error = [&](const Values& x) {
      const Value copies = Expand(x[0], x[0].builder().Vector({count, m, n}));
      const Value scale = Cast(Iota(copies, 0), kFloat32);
      return Values{Max(Abs(Unsqueeze(values(copies * scale), {1}) - scale) / (scale + 1))};
    };
    return Evaluate(error, {Stack({Matrix::Identity(m, n)}, kFloat32)})[0];
  };
  for (const auto& [count, n] : {std::pair(3'000'000, 2), {8195, 49}})
    EXPECT_THAT(worst_error(count, n, n, [](Value a) { return Eigh(a).values; }),
                Holds({}, {0}, 1e-6));
  for (const auto& [m, n] : {std::pair(3, 2), {60, 3}}) {
    EXPECT_THAT(worst_error(70'000, m, n, [](Value a) { return Svd(a).s; }), Holds({}, {0}, 1e-6));
    EXPECT_THAT(worst_error(70'000, m, n, [](Value a) { return Diagonal(Qr(a).r); }),
                Holds({}, {0}, 1e-6));
  }
}

TEST_P(DecompositionCase, LstsqGivesTheSolutionOfLeastNorm) {
  EXPECT_THAT(Evaluate(All("Lstsq"), {Make({3, 2}, {1, 1, 1, 1, 1, 1}), Make({3, 1}, {1, 2, 3})}),
              ElementsAre(Holds({2, 1}, {1, 1}), Holds({}, {1}), Holds({2}, {std::sqrt(6), 0}),
                          Holds({}, {0})));
}

TEST_P(DecompositionCase, CutoffsBroadcastOverTheBatch) {
  const Tensor a = Make({2, 2}, {4, 0, 0, 1});
  EXPECT_THAT(
      Evaluate(All("Pinv"), {a, Make({3}, {0, 0.25, 0}), Make({3}, {0.5, 0, 4})}),
      ElementsAre(Holds({3, 2, 2}, {0.25, 0, 0, 1, 0.25, 0, 0, 0, 0, 0, 0, 0}), Holds({}, {0})));
  // By default rtol is max(m, n)·eps.
  const Tensor edges = Make({2, 2, 2}, {1, 0, 0, 0x1p-22, 1, 0, 0, 0x1.1p-22}, kFloat32);
  EXPECT_THAT(Evaluate([](const Values& x) { return Values{MatrixRank(x[0])}; }, {edges})[0],
              Holds({2}, {1, 2}));
}

TEST_P(DecompositionCase, TiesThatTheLossDoesNotUseLeaveTheGradientExact) {
  const auto top_vector = [](Value a) {
    const Value top = Slice(Eigh(a).vectors, 1, 2, 3);
    return Slice(top, 0, 0, 1) * Slice(top, 0, 2, 3);
  };
  EXPECT_THAT(GradientOf(top_vector, Make({3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 3})),
              Holds({3, 3}, {0, 0, 0, 0, 0, 0, 0.5, 0, 0}));
  const auto polar_factor = [](Value a) {
    const SingularTriples svd = Svd(a);
    return a.builder().Constant(Make({2, 2}, {1, 2, 3, 4})) * MatMul(svd.u, svd.vh);
  };
  EXPECT_THAT(GradientOf(polar_factor, Make({2, 2}, {1, 0, 0, 1})),
              Holds({2, 2}, {0, -0.5, 0.5, 0}));
}

TEST_P(DecompositionCase, GradcheckNamesATieThatTheLossUses) {
  COFACTOR_SKIP_IN_C("it needs a session");
  const auto basis = [](const Values& x) { return Values{Eigh(x[0]).vectors}; };
  const Tensor a = Make({2, 2, 2}, {1, 0, 0, 2, 3, 0, 0, 3});
  const GradientReport report =
      Must(CheckGradient(GraphOf(basis, {a}), {{"x0", a}}, {.session = options()}));
  EXPECT_FALSE(report.passed());
  EXPECT_THAT(report.ToString(), HasSubstr("Eigh \"n\": eigenvalues 0 and 1 of matrix [1] tie"));
}

TEST_P(DecompositionCase, ANullVectorHasAGradient) {
  for (const DType dtype : {kFloat64, kComplex128}) {
    random_.complex = dtype == kComplex128;
    const Tensor a = Stack({Gaussian(8, 9, random_)}, dtype);
    const auto last_row = [](const Values& x) {
      return Values{Slice(Svd(x[0], true).vh, 1, 8, 9)};
    };
    const GradientReport report =
        Must(CheckGradient(GraphOf(last_row, {a}), {{"x0", a}}, {.session = options()}));
    EXPECT_TRUE(report.passed() && report.inconclusive == 0) << report.ToString();
    EXPECT_NE(report.worst.numeric, 0);
  }
}

TEST_P(DecompositionCase, MaskingByInfoKeepsABatchTrainable) {
  for (const char* op : {"Eigh", "Eig", "Svd", "Pinv", "Lstsq"}) {
    if (Lacks(op)) continue;
    for (const DType dtype : {kFloat64, kComplex128}) {
      const auto masked = [&](Value a) {
        const Values outputs =
            ApplyAll(op, op == std::string("Lstsq") ? Values{a, EyeLike(a)} : Values{a});
        Value loss = ScalarLike(Real(a), 0);
        for (const Value output : outputs) {
          if (output.dtype() == kInt32) continue;
          const Value succeeded =
              Unsqueeze(Equal(outputs.back(), 0), output.rank() == 2 ? Ints{1} : Ints{1, 2});
          loss = loss + Sum(Real(Where(succeeded, output, 0)));
        }
        return loss;
      };
      std::vector<double> expected =
          Elements(GradientOf(masked, Make({1, 2, 2}, {2, 1, 1, 5}, dtype)));
      expected.resize(2 * expected.size());
      EXPECT_THAT(GradientOf(masked, Make({2, 2, 2}, {2, 1, 1, 5, NAN, 0, 0, 1}, dtype)),
                  Holds({2, 2, 2}, expected, 1e-13))
          << op;
    }
  }
}

COFACTOR_TEST_ON_ALL_TARGETS(DecompositionCase);
COFACTOR_TEST_IN_C(DecompositionCase);

}  // namespace
}  // namespace cofactor::testing
