// What the solvers and the matrix functions share.
#pragma once

#include "cofactor/autograd/passes.h"
#include "cofactor/autograd/stop_gradient.h"
#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/linalg/linalg.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor::solvers {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline Value Flat(Value x) { return x.rank() == 1 ? x : Reshape(x, ElementCount(x)); }
inline Value Square(Value x) { return x * x; }
inline Value IsFinite(Value x) { return Less(Abs(x), kInfinity); }
inline Value OneIfZero(Value x) { return Where(Equal(x, 0), 1, x); }
inline Value HermitianPart(Value a) { return (a + Adjoint(a)) * 0.5; }
// Whether any element is true. They are counted in `dtype`, since a fused loop has one precision.
inline Value Any(Value flags, DType dtype) { return Greater(Sum(Cast(flags, dtype)), 0); }

// y, through which each of `xs` gets the gradient that `pull_back` makes of y and its cotangent. A
// run computes none of that. If it cannot be built, only taking a gradient is refused.
Value WithGradient(Value y, const Values& xs,
                   const std::function<Values(Value y, Value cotangent)>& pull_back);

// The matrices x. Those whose `holds`, of shape [..., 1, 1], is false fail like singular ones, in
// a node with the name `why`. If one of their `inputs` is not finite, they are only NaN.
Value FailUnless(Value x, Value holds, const Values& inputs, std::string function, std::string why);

// The largest magnitude in each matrix, as [..., 1, 1]. It is 0 for an empty one.
inline Value Largest(Value a) { return Maximum(Max(Abs(a), {-2, -1}, true), 0); }

// A stack of matrices in the type that it is computed in, after a check of its last two sizes.
// Without `rows`, any sizes will do.
Value Matrices(Value a, Value rows, Value columns, std::string message);

}  // namespace cofactor::solvers
