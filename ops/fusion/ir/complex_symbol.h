// Symbols for elements of any inexact type, on which the lane templates can run.
#pragma once

#include "cofactor/ops/fusion/ir/symbol.h"
#include "cofactor/ops/lanes/complex-inl.h"

namespace cofactor::fusion {

inline int64_t RealMultiplications(DType dtype) { return kComplexTypes.Has(dtype) ? 4 : 1; }

// Real numbers as lanes of the type V, which may be complex, and back.
template <class V>
std::vector<V> AsLanes(std::span<const ScalarId> ids) {
  std::vector<V> lanes(ids.size_bytes() / sizeof(V));
  std::ranges::copy(std::as_bytes(ids), std::as_writable_bytes(std::span(lanes)).begin());
  return lanes;
}

template <class V>
void AppendLane(V lane, ScalarIds& ids) {
  ids.push_back(scalar::Re(lane).id);
  if constexpr (scalar::kIsComplex<V>) ids.push_back(lane.im.id);
}

template <class V>
void AppendLanes(const std::vector<V>& lanes, ScalarIds& ids) {
  for (const V lane : lanes) AppendLane(lane, ids);
}

// Calls visit.template operator()<V>() with the lane type for elements of `dtype`.
template <class Visitor>
auto VisitSymbol(DType dtype, Visitor visit) {
  switch (dtype) {
    case kFloat32: return visit.template operator()<Symbol<float>>();
    case kFloat64: return visit.template operator()<Symbol<double>>();
    case kComplex64: return visit.template operator()<scalar::Complex<Symbol<float>>>();
    default: return visit.template operator()<scalar::Complex<Symbol<double>>>();
  }
}

}  // namespace cofactor::fusion
