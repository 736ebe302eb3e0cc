#include "cofactor/frontends/c/tensors.h"

#include <dlpack/dlpack.h>

#include "cofactor/frontends/c/handles.h"
#include "cofactor/runtime/tensor/limits.h"

namespace cofactor::c_api {
namespace {

DLDataType DlpackTypeOf(DType dtype) {
  const DLDataTypeCode code = dtype == kBool                   ? kDLBool
                              : dtype == kBFloat16             ? kDLBfloat
                              : kFloatTypes.Has(dtype)         ? kDLFloat
                              : kComplexTypes.Has(dtype)       ? kDLComplex
                              : NameOf(dtype).starts_with('u') ? kDLUInt
                                                               : kDLInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * SizeOf(dtype)), 1};
}

absl::StatusOr<cofactor_tensor> ViewOf(const DLTensor& tensor) {
  static const std::vector<DType> all = kAllTypes.List();
  const auto dtype = std::ranges::find_if(all, [&](DType candidate) {
    const DLDataType own = DlpackTypeOf(candidate);
    return own.code == tensor.dtype.code && own.bits == tensor.dtype.bits &&
           tensor.dtype.lanes == 1;
  });
  if (dtype == all.end()) return Unsupported("the DLTensor's element type is not supported");
  const DLDeviceType kind = tensor.device.device_type;
  const bool on_gpu = kind == kDLCUDA || kind == kDLCUDAManaged;
  if (!on_gpu && kind != kDLCPU && kind != kDLCUDAHost)
    return Unsupported("the DLTensor is neither on the CPU nor on a CUDA device");
  const cofactor_tensor view = {static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
                                *dtype,
                                tensor.ndim,
                                tensor.shape,
                                on_gpu ? COFACTOR_CUDA : COFACTOR_CPU,
                                on_gpu ? tensor.device.device_id : 0};
  COFACTOR_ASSIGN_OR_RETURN(const Tensor dense, TensorOf(view));
  const Shape strides = StridesOf(dense.shape());
  for (int axis = 0; tensor.strides != nullptr && dense.size() > 0 && axis < tensor.ndim; ++axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != strides[axis])
      return Invalid("the DLTensor is not dense and row-major");
  }
  return view;
}

}  // namespace

absl::StatusOr<Tensor> TensorOf(const cofactor_tensor& view) {
  const auto dtype = static_cast<DType>(view.dtype);
  if (dtype == kNoType) return Tensor();
  if (!kAllTypes.Has(dtype)) return Invalid("there is no element type ", view.dtype);
  if (view.rank < 0 || std::cmp_greater(view.rank, kMaxRank))
    return Invalid("its rank is ", view.rank);
  if (view.rank > 0 && view.shape == nullptr) return Invalid("its shape is NULL");
  if (view.device != COFACTOR_CPU && view.device != COFACTOR_CUDA)
    return Invalid("there is no device ", view.device);
  const Device device =
      view.device == COFACTOR_CUDA ? Device{DeviceKind::kCuda, view.device_index} : Device();
  Shape shape(view.shape, view.shape + view.rank);
  COFACTOR_RETURN_IF_ERROR(CheckShape(shape));
  if (view.data == nullptr && Product(shape) > 0) return Invalid("its data is NULL");
  const size_t alignment = SizeOf(device.is_cpu() ? RealTypeOf(dtype) : dtype);
  if (reinterpret_cast<uintptr_t>(view.data) % alignment != 0)
    return Invalid("its data is not aligned to ", alignment, " bytes");
  return Tensor::Wrap(dtype, std::move(shape), {std::shared_ptr<void>(), view.data}, device);
}

DLManagedTensorVersioned* ToDlpack(Tensor tensor) {
  struct Owner {
    Tensor tensor;
    Shape strides = StridesOf(tensor.shape());
    DLManagedTensorVersioned managed = {.dl_tensor = {.device = {kDLCPU}}};
  };
  auto* const owner = new Owner{std::move(tensor)};
  const Tensor& own = owner->tensor;
  owner->managed = {
      .version = {DLPACK_MAJOR_VERSION, 0},
      .manager_ctx = owner,
      .deleter =
          [](DLManagedTensorVersioned* self) { delete static_cast<Owner*>(self->manager_ctx); },
      .dl_tensor = {.data = own.data(),
                    .device = {own.device().is_cpu() ? kDLCPU : kDLCUDA, own.device().index},
                    .ndim = static_cast<int>(own.shape().size()),
                    .dtype = DlpackTypeOf(own.dtype()),
                    .shape = const_cast<int64_t*>(own.shape().data()),
                    .strides = owner->strides.data()}};
  return &owner->managed;
}

extern "C" cofactor_status* cofactor_tensor_from_dlpack(const void* dl_tensor,
                                                        cofactor_tensor* view) {
  return Call({{"dl_tensor", dl_tensor}, {"view", view}}, [&] {
    COFACTOR_ASSIGN_OR_RETURN(*view, ViewOf(*static_cast<const DLTensor*>(dl_tensor)));
    return absl::OkStatus();
  });
}

}  // namespace cofactor::c_api
