// Derivatives at tied eigenvalues and singular values, against the same function without a
// decomposition.
#include "support/item_by_item.h"
#include "support/random_graph.h"

namespace cofactor::testing {
namespace {

using MatrixFunction = std::function<Value(Value)>;
using Spectrum = std::vector<double>;

Value Hermitian(Value a) { return (a + Adjoint(a)) / 2; }

Value Scaled(Value vectors, Value values) {
  return vectors * Cast(Unsqueeze(values, {-2}), vectors.dtype());
}

Value OfEigenvalues(Value a, const MatrixFunction& f) {
  const EigenPairs pairs = Eigh(Hermitian(a));
  return MatMul(Scaled(pairs.vectors, f(pairs.values)), Adjoint(pairs.vectors));
}

class Ties : public DeviceTest {
 protected:
  // Q·diag(values)·Qᴴ, beside a matrix without a tie.
  Tensor WithSpectrum(const Spectrum& values, DType dtype, bool turned) {
    const auto n = std::ssize(values);
    Spectrum both = values;
    for (int i = 1; i <= n; ++i) both.push_back(i);
    const auto compose = [&](const Values& x) {
      const Value q = turned ? Qr(x[0]).q : EyeLike(x[0]);
      return Values{MatMul(Scaled(q, x[1]), Adjoint(q))};
    };
    const Tensors x = {RandomBatch(2, static_cast<int>(n), dtype, random_), Make({2, n}, both)};
    return Must(RunInOrder(Must(Session::Create(GraphOf(compose, x))), x))[0];
  }

  void ExpectSameDerivatives(const MatrixFunction& function, const MatrixFunction& plain,
                             const std::vector<Spectrum>& spectra) {
    for (const Spectrum& values : spectra) {
      for (const DType dtype : {kFloat64, kComplex128}) {
        for (const bool turned : {false, true}) {
          SCOPED_TRACE(::testing::PrintToString(std::tuple(values, NameOf(dtype), turned)));
          const Tensor a = WithSpectrum(values, dtype, turned);
          const Tensor seed = Noise(a.shape(), dtype, random_);
          const auto both_modes = [&](const MatrixFunction& f) {
            const auto graph = [&](const Values& x) {
              const Value y = f(x[0]);
              return Values{Vjp({y}, {x[1]}, {x[0]})[0], Jvp(y, x[0], x[1])};
            };
            return RunOnce(GraphOf(graph, {a, seed}), {{"x0", a}, {"x1", seed}}, options());
          };
          EXPECT_TRUE(Agree(both_modes(function), both_modes(plain), 1e-9));
        }
      }
    }
  }

  Random random_{3};
};

TEST_P(Ties, AFunctionOfAHermitianMatrixHasExactDerivatives) {
  ExpectSameDerivatives([](Value a) { return OfEigenvalues(a, [](Value w) { return Exp(w); }); },
                        [](Value a) { return MatrixExp(Hermitian(a)); },
                        {{1, 1, 1}, {-1, -1, 2, 2}, {0, 0, 1}, {0, 0}, {1, 1 + 1e-13, 3}});
}

TEST_P(Ties, TwoDecompositionsMayFollowEachOther) {
  const auto root = [](Value a) { return OfEigenvalues(a, [](Value w) { return Sqrt(w); }); };
  ExpectSameDerivatives(
      [&](Value a) { return OfEigenvalues(root(a), [](Value w) { return w * w; }); }, Hermitian,
      {{4, 4, 4}, {1, 9, 9}});
}

TEST_P(Ties, AFunctionOfSingularValuesHasExactDerivatives) {
  const auto cubed = [](Value a) {
    const SingularTriples svd = Svd(a);
    return MatMul(Scaled(svd.u, svd.s * svd.s * svd.s), svd.vh);
  };
  const auto product = [](Value a) { return MatMul(MatMul(a, Adjoint(a)), a); };
  ExpectSameDerivatives(cubed, product, {{1, 1, 1}, {3, -2, 2}, {2, 0, 0}});
  const auto tall = [](Value a) { return Concat({a, a}, -2); };
  ExpectSameDerivatives([&](Value a) { return Slice(cubed(tall(a)), -2, 1, 4); },
                        [&](Value a) { return Slice(product(tall(a)), -2, 1, 4); },
                        {{2, 2, 1}, {1, 1, 0}});
}

TEST_P(Ties, ASecondDerivativeThereIsNanAndNotWrong) {
  const auto corner = [](const Values& x) {
    return Values{Sum(Slice(OfEigenvalues(x[0], [](Value w) { return w * w * w; }), -1, 0, 1))};
  };
  const Tensor a = Make({2, 2}, {2, 0, 0, 2});
  const std::vector<double> found = Elements(
      RunOnce(HessianGraph(GraphOf(corner, {a})), {{"x0", a}}, options())["d2_y0_d_x0_d_x0"]);
  EXPECT_THAT(found, ::testing::Each(::testing::IsNan()));
}

COFACTOR_TEST_ON_DEVICES(Ties);

}  // namespace
}  // namespace cofactor::testing
