#include "cofactor/runtime/tensor/dtype.h"

#include <array>

#include "absl/strings/str_join.h"

namespace cofactor {
namespace {

struct DTypeFacts {
  DType dtype;
  std::string_view name;
  size_t size;
  double epsilon = 0;
};

constexpr auto kDTypeFacts = std::to_array<DTypeFacts>({
    {kFloat32, "float32", 4, 0x1p-23},
    {kFloat64, "float64", 8, 0x1p-52},
    {kFloat16, "float16", 2, 0x1p-10},
    {kBFloat16, "bfloat16", 2, 0x1p-7},
    {kComplex64, "complex64", 8, 0x1p-23},
    {kComplex128, "complex128", 16, 0x1p-52},
    {kInt8, "int8", 1},
    {kInt16, "int16", 2},
    {kInt32, "int32", 4},
    {kInt64, "int64", 8},
    {kUint8, "uint8", 1},
    {kUint16, "uint16", 2},
    {kUint32, "uint32", 4},
    {kUint64, "uint64", 8},
    {kBool, "bool", 1},
});

DTypeFacts FactsOf(DType dtype) {
  for (const DTypeFacts& facts : kDTypeFacts) {
    if (facts.dtype == dtype) return facts;
  }
  return {kNoType, "no type", 0};
}

}  // namespace

size_t SizeOf(DType dtype) { return FactsOf(dtype).size; }
std::string_view NameOf(DType dtype) { return FactsOf(dtype).name; }
double EpsilonOf(DType dtype) { return FactsOf(dtype).epsilon; }

DType RealTypeOf(DType dtype) {
  if (!kComplexTypes.Has(dtype)) return dtype;
  return dtype == kComplex64 ? kFloat32 : kFloat64;
}

DType ComputedTypeOf(DType dtype) { return kHalfTypes.Has(dtype) ? kFloat32 : dtype; }

DType ComplexTypeOf(DType dtype) {
  return RealTypeOf(dtype) == kFloat64 ? kComplex128 : kComplex64;
}

std::vector<DType> TypeSet::List() const {
  std::vector<DType> members;
  for (const DTypeFacts& facts : kDTypeFacts) {
    if (Has(facts.dtype)) members.push_back(facts.dtype);
  }
  return members;
}

std::string TypeSet::ToString() const {
  return absl::StrJoin(List(), ", ", [](std::string* out, DType t) { out->append(NameOf(t)); });
}

}  // namespace cofactor
