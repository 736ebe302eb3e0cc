#include "support/device_test.h"
#include "support/orders.h"
#include "support/reference.h"

namespace cofactor::testing {
namespace {

class Exponential : public DeviceTest {
 protected:
  static Tensor Of(const Tensor& a) {
    return Evaluate([](const Values& x) { return Values{MatrixExp(x[0])}; }, {a})[0];
  }
};

// The condition number is at least the norm.
TEST_P(Exponential, AgreesWithALongSeriesAtEveryNormInOneBatch) {
  Random random(10);
  for (const DType dtype : kComputedTypes) {
    random.complex = kComplexTypes.Has(dtype);
    for (const int n : {1, 2, 3, 8, 33}) {
      Matrices a;
      for (const double norm : {1e-20, 1e-3, 0.49, 0.51, 3.0, 40.0}) {
        const Matrix g = Gaussian(n, n, random);
        for (const Matrix& kind :
             {g, g - g.Adjoint(), g.Triangle(true, false), g * g.Adjoint() * -1})
          a.push_back(kind * (norm / std::max(kind.Norm(), 1e-9L)));
      }
      const Tensor given = Stack(a, dtype);
      const Matrices found = Unstack(Of(given));
      for (size_t i = 0; const Matrix& matrix : Unstack(given)) {
        const Matrix expected = ReferenceExp(matrix);
        EXPECT_LE((found[i] - expected).Norm(),
                  4 * (1 + matrix.Norm()) * EpsilonOf(dtype) * expected.Norm())
            << NameOf(dtype) << ", n = " << n << ", matrix " << i;
        ++i;
      }
    }
  }
}

TEST_P(Exponential, FastDecayGivesZeros) {
  EXPECT_THAT(Of(Make({2, 2}, {-3000, 1000, 1000, -3000})), Holds({2, 2}, {0, 0, 0, 0}, 0));
}

// Scaling by the norm alone would lose eight digits of the first, and four of the second.
TEST_P(Exponential, SmallPartsBesideALargeNormKeepTheirDigits) {
  const double e = std::exp(1.0);
  EXPECT_THAT(Of(Make({2, 2}, {1, 1e8, 0, -1})),
              Holds({2, 2}, {e, 1e8 * std::sinh(1.0), 0, 1 / e}, 2e-15));
  EXPECT_THAT(Of(Make({2, 2}, {-1e4, 0, 0, 1}, kFloat32)), Holds({2, 2}, {0, 0, 0, e}, 5e-7));
  EXPECT_NEAR(Elements(Of(Make({2, 2}, {-50, 0, 0, 0})))[0] / std::exp(-50.0), 1, 1e-13);
}

COFACTOR_TEST_ON_DEVICES(Exponential);

}  // namespace
}  // namespace cofactor::testing
