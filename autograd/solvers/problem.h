// A least-squares problem as functions of flat vectors: the point x, which has all the unknowns,
// and a step δ, which has their degrees of freedom. The two differ only on a manifold.
#pragma once

#include "cofactor/autograd/solvers/least_squares.h"
#include "cofactor/autograd/solvers/parts.h"

namespace cofactor::solvers {

// SciPy's ρ(z) of a squared residual, and its derivative. Both are null for ρ(z) = z.
struct Loss {
  static absl::StatusOr<Loss> Named(std::string_view name);

  Value (*value)(Value z) = nullptr;
  Value (*slope)(Value z) = nullptr;
};

struct Unknown {
  size_t input;                 // its position among those of the model
  const Graph* plus = nullptr;  // if it is on a manifold
};

// The normal equations take half the work of QR, but square the condition number, and their squares
// may leave the range of the type.
struct Method {
  Value NormOf(Value x, const Ints& axes = {}) const;
  // [R z] for the rows of [A b].
  Value Triangulated(Value rows) const;

  bool by_qr;
};

struct Linearisation {
  Value norm;    // √(2·cost)
  Value factor;  // [R z] of n rows, where J = Q·R and z = Qᵀ·r, with the loss's weights on J and r
};

struct Problem {
  // The same problem, with other values for the inputs of the model.
  Problem With(Values others) const { return {model, std::move(others), unknowns, loss, options}; }

  GraphBuilder& builder() const { return inputs[0].builder(); }
  DType dtype() const { return inputs[unknowns[0].input].dtype(); }
  bool has_bounds() const { return !options.lower.empty() || !options.upper.empty(); }

  Value Start() const;
  // The unknowns in their own shapes.
  Values Split(Value x) const;
  Value ZeroStep() const;
  Value Plus(Value x, Value step) const;
  Value WithinBounds(Value x) const;
  // For each degree of freedom: whether a bound keeps it from going down this gradient, and the
  // size that its rounding is relative to.
  Value Held(Value x, Value gradient) const;
  Value Magnitudes(Value x) const;

  Value Residuals(Value x) const;
  Value Cost(Value residuals) const;
  Linearisation Linearise(Value x, Method method) const;

  const Graph& model;  // whose outputs are the residuals
  Values inputs;       // the unknowns among them are the start
  const std::vector<Unknown>& unknowns;
  Loss loss;
  const LeastSquaresOptions& options;
};

// The two parts of [R z].
Value TriangleOf(Value factor);
Value RightSideOf(Value factor);

}  // namespace cofactor::solvers
