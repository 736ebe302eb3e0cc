// Measures of size and spread, with NumPy's meaning. All are real, also for complex input.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// (Σ|x|^order)^(1/order) over `axes`, or over all if there are none. ±infinity gives the largest or
// the smallest magnitude, and 0 counts the elements that are not zero.
Value VectorNorm(Value x, double order = 2, const Ints& axes = {}, bool keep_dims = false);

enum class Norm {
  kFrobenius,
  kNuclear,        // the sum of the singular values
  kTwo,            // the largest of them
  kMinusTwo,       // the smallest
  kOne,            // the largest sum of magnitudes in a column
  kMinusOne,       // the smallest
  kInfinity,       // the largest in a row
  kMinusInfinity,  // the smallest
};

Value MatrixNorm(Value a, Norm norm = Norm::kFrobenius);

// ‖A‖·‖A⁻¹‖, which is infinite for a singular matrix. kTwo and kMinusTwo allow any shape.
Value ConditionNumber(Value a, Norm norm = Norm::kTwo);

// Σ|x − mean|² over the number of elements less `ddof`, and its square root.
Value Variance(Value x, const Ints& axes = {}, double ddof = 0, bool keep_dims = false);
Value StandardDeviation(Value x, const Ints& axes = {}, double ddof = 0, bool keep_dims = false);

}  // namespace cofactor
