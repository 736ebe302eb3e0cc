#include "cofactor/runtime/tensor/tensor.h"

#include "cofactor/runtime/cpu/convert.h"
#include "cofactor/runtime/kernel/provider.h"

namespace cofactor {

absl::StatusOr<Tensor> Tensor::Allocate(DType dtype, Shape shape, Device device) {
  if (!kAllTypes.Has(dtype)) return Invalid("a tensor needs an element type");
  COFACTOR_RETURN_IF_ERROR(CheckShape(shape));
  COFACTOR_ASSIGN_OR_RETURN(Provider * provider, ProviderFor(device));
  COFACTOR_ASSIGN_OR_RETURN(auto memory, provider->Allocate(Product(shape) * SizeOf(dtype)));
  return Wrap(dtype, std::move(shape), std::move(memory), device);
}

Tensor Tensor::Wrap(DType dtype, Shape shape, std::shared_ptr<void> data, Device device) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.device_ = device;
  tensor.shape_ = std::move(shape);
  tensor.data_ = std::move(data);
  return tensor;
}

absl::StatusOr<Tensor> Tensor::Reshaped(Shape shape) const {
  COFACTOR_RETURN_IF_ERROR(CheckShape(shape));
  if (Product(shape) != size()) {
    return Invalid(size(), " elements do not fit the shape ", ToString(shape));
  }
  return Wrap(dtype_, std::move(shape), data_, device_);
}

absl::StatusOr<Tensor> Tensor::To(Device device) const {
  if (device == device_) return *this;
  return Clone(device);
}

absl::StatusOr<Tensor> Tensor::As(DType dtype) const {
  COFACTOR_ASSIGN_OR_RETURN(Tensor source, To({}));
  if (dtype == dtype_) return source;
  const Converter convert = FindConverter(dtype_, dtype);
  if (convert == nullptr) return Invalid("cannot convert ", NameOf(dtype_), " to ", NameOf(dtype));
  COFACTOR_ASSIGN_OR_RETURN(Tensor result, Allocate(dtype, shape_));
  convert(source.data(), result.data(), 0, size());
  return result;
}

absl::StatusOr<Tensor> Tensor::Clone(Device device) const {
  COFACTOR_ASSIGN_OR_RETURN(Tensor copy, Allocate(dtype_, shape_, device));
  COFACTOR_RETURN_IF_ERROR(copy.CopyFrom(*this));
  return copy;
}

absl::Status Tensor::CopyFrom(const Tensor& source) const {
  if (source.dtype_ != dtype_ || source.shape_ != shape_) {
    return Invalid("cannot copy ", ToString(source.type()), " into ", ToString(type()));
  }
  // A stream follows the work of its own GPU alone.
  if (!device_.is_cpu() && source.device_ != device_) {
    COFACTOR_ASSIGN_OR_RETURN(Provider * other, ProviderFor(source.device_));
    COFACTOR_RETURN_IF_ERROR(other->WaitUntilIdle());
  }
  COFACTOR_ASSIGN_OR_RETURN(Provider * provider,
                            ProviderFor(device_.is_cpu() ? source.device_ : device_));
  return provider->Copy(data(), source.data(), bytes());
}

}  // namespace cofactor
