#include "support/random_graph.h"

namespace cofactor::testing {
namespace {

// One step of a random graph on [batch,n,n] values. Each keeps them well-conditioned and near 1.
Value RandomStep(unsigned kind, Value a, Value b) {
  const Value definite = MatMul(a, Adjoint(a)) + EyeLike(a);
  switch (kind % kKindsOfStep) {
    case 0: return MatMul(a, b) * 0.5;
    case 1: return Inverse(definite);
    case 2: return Solve(definite, b);
    case 3: return Cholesky(definite) * 0.5;
    case 4: return TriangularSolve(definite, b, {.upper = true, .left = false});
    case 5: {
      // Rounding may decide the sign of a complex column, which this product does not have.
      const auto [q, r] = Qr(definite);
      return q * Sum(r * EyeLike(r), {-2}, true) * 0.4;
    }
    case 6: return b / Unsqueeze(Det(definite), {-2, -1});
    case 7: return Cast(Unsqueeze(Slogdet(definite).logabsdet, {-2, -1}), b.dtype()) * b * 0.3;
    case 8:
      return Concat({Slice(a, -1, 1, INT64_MAX), Slice(MatrixTranspose(b), -1, -1, -2, -1)}, -1);
    case 9:
      return Gather(a, Iota(SizeAlong(a, -1)) / 2 - 1, -2) - PadAxis(Slice(b, -1, 0, -1), -1, 1, 0);
    case 10: return Where(Less(Real(a), Real(b) + 0.01), a, -b);
    case 11: return Cast(Tanh(Real(a)) * Pow(Real(definite * Conj(definite)) + 1, -0.3), a.dtype());
    case 12: return a - Sum(b, {-1}, true) * 0.3 + Cast(Max(Real(a), {-2}, true), a.dtype()) * 0.3;
    // These mix the items, or iterate, and so end a region.
    case 13: return a - Mean(b, {0}, true);
    case 14: return a + Slice(b, 0, -1, INT64_MIN, -1) * 0.5;
    case 15:
      return For(a.builder().Scalar(2, kInt64), {a}, [&](Value, const Values& carried) {
        return Values{Solve(definite, carried[0] + b) * 0.7};
      })[0];
    case 16:
      return If(
          Less(Sum(Real(a)), 0.01), [&] { return Values{MatMul(b, a) * 0.5}; },
          [&] { return Values{Inverse(definite) - b}; })[0];
    default: return Cast(Unsqueeze(Svd(definite).s, {-1}), b.dtype()) * b * 0.2;
  }
}

}  // namespace

GraphFunction RandomGraph(const Steps& steps) {
  return [steps](const Values& x) {
    Values values = {x[0], x[0] * x[1], MatMul(x[1], x[0])};
    for (const auto& [kind, other] : steps)
      values.push_back(RandomStep(kind, values.back(), values[other % values.size()]));
    return Values{values.back(), values[values.size() / 2]};
  };
}

Tensors RandomGraphInputs(int batch, DType dtype, Random& random, int n) {
  return {RandomBatch(batch, n, dtype, random),
          Must(RandomBatch(1, n, dtype, random).Reshaped({n, n}))};
}

std::pair<GraphFunction, Tensors> RandomProgram(int seed, Random& random) {
  std::mt19937 choices(seed);
  const DType dtype = std::array{kFloat64, kFloat32, kFloat64, kComplex128}[choices() % 4];
  const int batch = std::array{37, 1, 3, 8}[choices() % 4];
  const int n = 2 + static_cast<int>(choices() % 2);
  Steps steps;
  while (steps.size() < 2) {
    // Seldom one of those that mix the items.
    const unsigned kind = choices() % kKindsOfStep;
    if ((kind != 13 && kind != 14 && kind != 16) || choices() % 4 == 0)
      steps.emplace_back(kind, choices());
  }
  const auto program = [steps, form = seed % 4](const Values& x) -> Values {
    const auto step = [&](Value a) { return RandomGraph(steps)({a, x[1]})[0] * 0.5; };
    const auto scan = [&](const Values& carried, const Values& rows) {
      const Value next = step(carried[0] + rows[0]);
      return Values{next, next * carried[0]};
    };
    if (form == 0) return Scan({x[0]}, {x[2]}, scan);
    if (form == 1) {
      const Values y =
          For(x[0].builder().Scalar(5, kInt64), {x[0]},
              [&](Value i, const Values& carried) { return scan(carried, {Gather(x[2], 4 - i)}); });
      return {y[0], MoveAxis(y[1], 0, 1)};
    }
    if (form == 2) {
      return If(
          Less(Sum(Real(x[1])), 0), [&] { return Values{step(x[0]), x[0]}; },
          [&] { return Values{x[0] * 2, step(step(x[0]))}; });
    }
    return Vmap({x[0], MoveAxis(x[2], 1, 0)}, [&](const Values& item) {
      return Scan({item[0]}, {item[1]}, [&](const Values& carried, const Values& rows) {
        const auto through = [&] { return Values{Squeeze(step(Unsqueeze(carried[0], {0})), {0})}; };
        const Value next = If(Less(Sum(Real(rows[0])), 0), through,
                              [&] { return Values{carried[0] + rows[0]}; })[0];
        return Values{next, -next};
      });
    });
  };
  Tensors inputs = RandomGraphInputs(batch, dtype, random, n);
  inputs.push_back(Must(RandomBatch(5 * batch, n, dtype, random).Reshaped({5, batch, n, n})));
  return {program, inputs};
}

Tensor RandomBatch(int count, int n, DType dtype, Random& random) {
  random.complex = kComplexTypes.Has(dtype);
  Matrices matrices;
  while (std::ssize(matrices) < count) matrices.push_back(Gaussian(n, n, random) * 0.3);
  return Stack(matrices, dtype);
}

Tensor Noise(const Shape& shape, DType dtype, Random& random) {
  const Matrix row = Gaussian(1, static_cast<int>(Product(shape)), random);
  return Must(Stack({row}, dtype).Reshaped(shape));
}

}  // namespace cofactor::testing
