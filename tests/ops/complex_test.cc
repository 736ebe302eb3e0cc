// The standard operators on complex numbers, against std::complex.
#include "support/device_test.h"

namespace cofactor::testing {
namespace {

using ::testing::ElementsAre;
using Z = std::complex<double>;

class ComplexOps : public DeviceTest {};

TEST_P(ComplexOps, ElementwiseFunctionsAgreeWithTheStandardLibrary) {
  // Both sides of the branch cut, and sizes whose squares overflow or underflow in float.
  const std::vector<Z> a = {{1, 2},  {-3, 0.5},      {-4, 0.0}, {-4, -0.0},
                            {0, -2}, {3e-30, 4e-30}, {-3e30, 0}};
  const std::vector<Z> b = {{2, -1},         {0, 3},         {5, 0},      {3e30, 4e30},
                            {3e-30, -4e-30}, {1e-30, 1e-30}, {1e30, 2e30}};
  const std::map<std::string, std::function<Z(Z, Z)>> functions = {
      {"Add", std::plus()},
      {"Sub", std::minus()},
      {"Div", std::divides()},
      {"Mul", [](Z x, Z) { return x * Z(2, -1); }},
      {"Neg", [](Z x, Z) { return -x; }},
      {"Abs", [](Z x, Z) { return std::abs(x); }},
      {"Exp", [](Z x, Z) { return std::exp(x); }},
      {"Log", [](Z x, Z) { return std::log(x); }},
      {"Sqrt", [](Z x, Z) { return std::sqrt(x); }},
      {"Angle", [](Z x, Z) { return std::arg(x); }},
      {"Conj", [](Z x, Z) { return std::conj(x); }},
      {"Real", [](Z x, Z) { return x.real(); }},
      {"Imag", [](Z x, Z) { return x.imag(); }}};
  for (const DType dtype : kComplexTypes.List()) {
    for (const auto& [op, function] : functions) {
      Tensors operands = {MakeComplex({7}, a, dtype), op == "Mul" ? MakeComplex({}, {b[0]}, dtype)
                                                                  : MakeComplex({7}, b, dtype)};
      operands.resize(Registry::Default().FindOp(op)->inputs.size());
      const Tensor found = Must(
          Evaluate([&](const Values& x) { return ApplyAll(op, x); }, operands)[0].As(kComplex128));
      for (size_t i = 0; i < a.size(); ++i) {
        const Z expected = function(a[i], b[i]);
        EXPECT_LE(std::abs(found.values<Z>()[i] - expected),
                  4 * EpsilonOf(dtype) * std::abs(expected))
            << op << ' ' << NameOf(dtype) << ' ' << i;
      }
    }
  }
}

TEST_P(ComplexOps, ViewsCastsAndSums) {
  const auto all = [](const Values& x) {
    const Value z = ViewAsComplex(x[0]);
    return Values{Sum(z),
                  ViewAsReal(Conj(z)),
                  Cast(z, kInt32),
                  Cast(z, kBool),
                  Cast(z, kComplex128),
                  Cast(Imag(z), kComplex64),
                  Complex(Imag(z), ScalarLike(x[0], 7)),
                  Angle(-x[0])};
  };
  const double pi = std::acos(-1.0);
  for (const DType dtype : {kFloat32, kFloat64}) {
    EXPECT_THAT(
        Evaluate(all, {Make({2, 2}, {1.5, 2, 0, -4}, dtype)}),
        ElementsAre(Holds({}, {1.5, -2}), Holds({2, 2}, {1.5, -2, 0, 4}), Holds({2}, {1, 0}),
                    Holds({2}, {1, 1}), Holds({2}, {1.5, 2, 0, -4}), Holds({2}, {2, 0, -4, 0}),
                    Holds({2}, {2, 7, -4, 7}), Holds({2, 2}, {pi, pi, pi, 0}, 1e-7)));
  }
  EXPECT_THAT(ErrorOf(Try(all, {Make({3}, {1, 2, 3})})),
              ::testing::HasSubstr("last dimension must be 2"));
}

// At each order one of the products' kernels takes (i·I)².
TEST_P(ComplexOps, ISquaredIsMinusOne) {
  for (const int n : {1, 3, 40}) {
    const auto error = [](const Values& x) {
      const Value i = TimesI(EyeLike(x[0]));
      return Values{Max(Abs(MatMul(i, i) + EyeLike(i)))};
    };
    EXPECT_THAT(
        Evaluate(error, {Make({n, n}, std::vector<double>(n * size_t{1} * n), kFloat32)})[0],
        Holds({}, {0}, 0));
  }
}

TEST_P(ComplexOps, TheGradientIsTheDerivativeByTheRealPartPlusITimesTheOther) {
  const auto gradient = [](const Values& x) { return Values{Grad(Real(Inverse(x[0])), x[0])}; };
  EXPECT_THAT(Evaluate(gradient, {MakeComplex({1, 1}, {{1, 1}})})[0], Holds({1, 1}, {0, -0.5}));
  const auto at_zero = [](const Values& x) { return Values{Grad(Abs(x[0]) + Angle(x[0]), x[0])}; };
  EXPECT_THAT(Evaluate(at_zero, {MakeComplex({}, {0})})[0], Holds({}, {0, 0}));
}

TEST_P(ComplexOps, ASingularMatrixIsNamed) {
  const auto invert = [](const Values& x) { return Values{Inverse(x[0])}; };
  EXPECT_THAT(ErrorOf(Try(invert, {MakeComplex({2, 2}, {{3, 1}, {0, 2}, {3, 1}, {0, 2}})})),
              ::testing::HasSubstr("U(2,2) is zero"));
}

COFACTOR_TEST_ON_DEVICES(ComplexOps);

}  // namespace
}  // namespace cofactor::testing
