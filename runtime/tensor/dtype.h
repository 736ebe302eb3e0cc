// Element types, and sets of them.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace cofactor {

// Numbered as in ONNX.
enum DType : int {
  kNoType = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBFloat16 = 16,
};

// Bytes in one element.
size_t SizeOf(DType dtype);
// NumPy's name, such as "float32".
std::string_view NameOf(DType dtype);
// The distance from 1 to the next number of a floating-point type.
double EpsilonOf(DType dtype);
// The type of the parts of a complex number; any other type is its own.
DType RealTypeOf(DType dtype);
// The narrowest complex type that holds a floating-point or complex type.
DType ComplexTypeOf(DType dtype);
// The type that arithmetic on this one is done in: float32 for the 16-bit floats.
DType ComputedTypeOf(DType dtype);

class TypeSet {
 public:
  constexpr TypeSet() = default;
  constexpr TypeSet(DType dtype) : bits_(dtype > 0 && dtype < 32 ? 1U << dtype : 0) {}

  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool Has(DType dtype) const { return (bits_ & TypeSet(dtype).bits_) != 0; }
  constexpr TypeSet With(TypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }
  std::vector<DType> List() const;
  std::string ToString() const;

 private:
  uint32_t bits_ = 0;
};

constexpr TypeSet operator|(TypeSet a, TypeSet b) { return a.With(b); }
constexpr TypeSet operator|(DType a, DType b) { return TypeSet(a).With(b); }

inline constexpr TypeSet kHalfTypes = kFloat16 | kBFloat16;
inline constexpr TypeSet kFloatTypes = kHalfTypes | kFloat32 | kFloat64;
inline constexpr TypeSet kComplexTypes = kComplex64 | kComplex128;
inline constexpr TypeSet kInexactTypes = kFloatTypes | kComplexTypes;
inline constexpr TypeSet kIndexTypes = kInt32 | kInt64;
inline constexpr TypeSet kIntegerTypes =
    kIndexTypes | kInt8 | kInt16 | kUint8 | kUint16 | kUint32 | kUint64;
inline constexpr TypeSet kRealTypes = kFloatTypes | kIntegerTypes;
inline constexpr TypeSet kNumberTypes = kRealTypes | kComplexTypes;
inline constexpr TypeSet kAllTypes = kNumberTypes | kBool;

// The DType of a C++ type, or kNoType. The 16-bit floats have no standard C++ type.
template <class T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, float>) return kFloat32;
  if constexpr (std::is_same_v<T, double>) return kFloat64;
  if constexpr (std::is_same_v<T, std::complex<float>>) return kComplex64;
  if constexpr (std::is_same_v<T, std::complex<double>>) return kComplex128;
  if constexpr (std::is_same_v<T, bool>) return kBool;
  if constexpr (std::is_integral_v<T>) {
    constexpr bool kSigned = std::is_signed_v<T>;
    if (sizeof(T) == 1) return kSigned ? kInt8 : kUint8;
    if (sizeof(T) == 2) return kSigned ? kInt16 : kUint16;
    if (sizeof(T) == 4) return kSigned ? kInt32 : kUint32;
    return kSigned ? kInt64 : kUint64;
  }
  return kNoType;
}

// A list of C++ types, for writing a kernel once and registering it for each.
template <class... Ts>
struct Types {
  // Calls visit.template operator()<T>() for every T.
  template <class Visitor>
  static void ForEach(Visitor visit) {
    (visit.template operator()<Ts>(), ...);
  }
};

using BlasTypes = Types<float, double, std::complex<float>, std::complex<double>>;

// Instantiates a function template for each of BlasTypes.
#define COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(Function)                             \
  template decltype(Function<float>) Function<float>;                             \
  template decltype(Function<double>) Function<double>;                           \
  template decltype(Function<std::complex<float>>) Function<std::complex<float>>; \
  template decltype(Function<std::complex<double>>) Function<std::complex<double>>

// The type of the parts of T, if that is complex; else T.
template <class T>
using RealType = decltype(std::real(T()));

// Picks among the s, d, c and z versions of a library's function.
template <class T, class... Versions>
constexpr auto ForType(Versions... versions) {
  constexpr size_t kPrecision = std::is_same_v<RealType<T>, float> ? 0 : 1;
  return std::get<kPrecision + (std::is_floating_point_v<T> ? 0 : 2)>(std::tuple(versions...));
}

}  // namespace cofactor
