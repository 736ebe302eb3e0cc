#pragma once

#include "cofactor/runtime/graph/graph.h"

namespace cofactor {

class GraphBuilder;

// A value in a GraphBuilder, which must outlive it. Default-constructed, it stands for an optional
// input that is left out. After a mistake the builder hands out values of unknown type, so code can
// carry on until Build() reports it.
class Value {
 public:
  Value() = default;
  Value(GraphBuilder* builder, ValueId id) : builder_(builder), id_(id) {}

  explicit operator bool() const { return builder_ != nullptr; }
  GraphBuilder& builder() const { return *builder_; }
  ValueId id() const { return id_; }

  // Valid until the next value is added.
  const ValueInfo& info() const;
  DType dtype() const { return info().type.dtype; }
  // -1 if unknown.
  int rank() const;
  // Counts from the end if negative. An unknown dimension if there is no such axis.
  Dim dim(int axis) const;
  // For lowering rules, where every shape is known.
  Shape shape() const { return info().type.shape().value_or(Shape()); }

 private:
  GraphBuilder* builder_ = nullptr;
  ValueId id_ = kNoValue;
};

}  // namespace cofactor
