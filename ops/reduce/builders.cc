#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

Value Reduce(std::string_view op, Value x, const Ints& axes, bool keep_dims) {
  return Apply(op, {x, x && !axes.empty() ? x.builder().Vector(axes) : Value()},
               {{"keepdims", int64_t{keep_dims}}});
}

}  // namespace

Value Sum(Value x, const Ints& axes, bool keep_dims) {
  return Reduce("ReduceSum", x, axes, keep_dims);
}
Value Max(Value x, const Ints& axes, bool keep_dims) {
  return Reduce("ReduceMax", x, axes, keep_dims);
}
Value Min(Value x, const Ints& axes, bool keep_dims) {
  return Reduce("ReduceMin", x, axes, keep_dims);
}
Value Mean(Value x, const Ints& axes, bool keep_dims) {
  return Reduce("ReduceMean", x, axes, keep_dims);
}
Value Prod(Value x, const Ints& axes, bool keep_dims) {
  return Reduce("ReduceProd", x, axes, keep_dims);
}
Value L2Norm(Value x, const Ints& axes, bool keep_dims) {
  return Reduce("ReduceL2", x, axes, keep_dims);
}
Value LogSumExp(Value x, const Ints& axes, bool keep_dims) {
  return Reduce("ReduceLogSumExp", x, axes, keep_dims);
}

Value CumSum(Value x, int64_t axis, bool exclusive, bool reverse) {
  return Apply("CumSum", {x, x ? x.builder().Constant(Tensor::Scalar(axis)) : x},
               {{"exclusive", int64_t{exclusive}}, {"reverse", int64_t{reverse}}});
}

Value SumToShapeOf(Value x, Value like) {
  if (x.rank() >= 0 && like.rank() >= 0 && SameDims(*x.info().type.dims, *like.info().type.dims))
    return x;
  return Apply("SumToShape", {x, ShapeOf(like)});
}

}  // namespace cofactor
