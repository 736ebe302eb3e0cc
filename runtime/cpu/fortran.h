// Calls into BLAS and LAPACK through the Fortran interface, which every implementation has.
#pragma once

#include <cstddef>

#include "cofactor/runtime/tensor/dtype.h"

// Declares the s, d, c and z versions of a routine. Their parameters are those of the call.
#define COFACTOR_DECLARE_FORTRAN(real, complex) \
  extern "C" void s##real##_(), d##real##_(), c##complex##_(), z##complex##_()
// The version for the element type T.
#define COFACTOR_FORTRAN(T, real, complex) \
  ForType<T>(s##real##_, d##real##_, c##complex##_, z##complex##_)

namespace cofactor {

// Passes arrays as they are, and all else by reference. Each character argument has a hidden length
// at the end; no routine has more than four, and a caller may pass too many.
template <class... Arguments>
void CallFortran(void (*routine)(), const Arguments&... arguments) {
  const auto address = []<class T>(const T& argument) -> const void* {
    if constexpr (std::is_pointer_v<T>) {
      return argument;
    } else {
      return &argument;
    }
  };
  using Routine = void(decltype(address(arguments))..., size_t, size_t, size_t, size_t);
  reinterpret_cast<Routine*>(routine)(address(arguments)..., 1, 1, 1, 1);
}

}  // namespace cofactor
