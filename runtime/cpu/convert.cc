#include "cofactor/runtime/cpu/convert.h"

#include <Eigen/Core>

#include "cofactor/runtime/tensor/saturating_cast.h"

namespace cofactor {
namespace {

template <class T>
constexpr DType kStoredType = DTypeOf<T>();
template <>
constexpr DType kStoredType<Eigen::half> = kFloat16;
template <>
constexpr DType kStoredType<Eigen::bfloat16> = kBFloat16;

template <class To, class From>
To ConvertOne(From x) {
  if constexpr (kComplexTypes.Has(kStoredType<From>) && !kComplexTypes.Has(kStoredType<To>)) {
    return std::is_same_v<To, bool> ? To(x != From()) : ConvertOne<To>(x.real());
  } else if constexpr (kHalfTypes.Has(kStoredType<From>)) {
    return ConvertOne<To>(static_cast<float>(x));
  } else if constexpr (kHalfTypes.Has(kStoredType<To>)) {
    return To(static_cast<float>(x));
  } else if constexpr (std::is_floating_point_v<From> && kIntegerTypes.Has(kStoredType<To>)) {
    return SaturatingCast<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

template <class From, class To>
void ConvertRange(const void* source, void* target, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    static_cast<To*>(target)[i] = ConvertOne<To>(static_cast<const From*>(source)[i]);
  }
}

}  // namespace

Converter FindConverter(DType from, DType to) {
  using Convertible =
      Types<float, double, Eigen::half, Eigen::bfloat16, bool, int8_t, int16_t, int32_t, int64_t,
            uint8_t, uint16_t, uint32_t, uint64_t, std::complex<float>, std::complex<double>>;
  Converter found = nullptr;
  Convertible::ForEach([&]<class From>() {
    if (kStoredType<From> != from) return;
    Convertible::ForEach([&]<class To>() {
      if (kStoredType<To> == to) found = ConvertRange<From, To>;
    });
  });
  return found;
}

}  // namespace cofactor
