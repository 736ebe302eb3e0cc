// Making complex tensors, and taking them apart. A real tensor counts as having no imaginary part.
#pragma once

#include "cofactor/ops/elementwise/elementwise.h"

namespace cofactor {

// Between complex [...] and real [..., 2], with no copy.
inline Value ViewAsComplex(Value pairs) { return Apply("ViewAsComplex", {pairs}); }
inline Value ViewAsReal(Value z) { return Apply("ViewAsReal", {z}); }

inline Value Complex(Value re, Value im) { return Apply("Complex", {re, im}); }
// i·x for a real x.
inline Value TimesI(Value x) { return Complex(ScalarLike(x, 0), x); }

// These two add no node for a real tensor.
inline Value Real(Value z) { return kComplexTypes.Has(z.dtype()) ? Apply("Real", {z}) : z; }
inline Value Conj(Value z) { return kComplexTypes.Has(z.dtype()) ? Apply("Conj", {z}) : z; }
inline Value Imag(Value z) { return Apply("Imag", {z}); }
// In [−π, π].
inline Value Angle(Value z) { return Apply("Angle", {z}); }

}  // namespace cofactor
