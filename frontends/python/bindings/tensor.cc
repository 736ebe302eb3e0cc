#include "tensor.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>

#include "call.h"
#include "cofactor/runtime/kernel/provider.h"

namespace cofactor::python {
namespace {

using DenseArray = nb::ndarray<nb::ro, nb::c_contig>;

nb::dlpack::dtype DlpackTypeOf(DType dtype) {
  using enum nb::dlpack::dtype_code;
  const auto code = dtype == kBool                   ? Bool
                    : dtype == kBFloat16             ? Bfloat
                    : kFloatTypes.Has(dtype)         ? Float
                    : kComplexTypes.Has(dtype)       ? Complex
                    : NameOf(dtype).starts_with('u') ? UInt
                                                     : Int;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * SizeOf(dtype)), 1};
}

DType TypeOf(const DenseArray& array) {
  static const std::vector<DType> all = kAllTypes.List();
  const auto found = std::ranges::find(all, array.dtype(), DlpackTypeOf);
  if (found == all.end()) throw nb::type_error("its element type is not supported");
  return *found;
}

Device DeviceOf(const DenseArray& array) {
  switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return {};
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return {DeviceKind::kCuda, array.device_id()};
    default: throw nb::type_error("it is neither on the CPU nor on a CUDA device");
  }
}

Tensor FromDlpack(nb::handle source) {
  const auto array = std::make_shared<DenseArray>();
  if (!nb::try_cast(source, *array, /*convert=*/false))
    throw nb::type_error("it is not a dense array of numbers");
  const DType dtype = TypeOf(*array);
  Tensor view = Tensor::Wrap(dtype, Shape(array->shape_ptr(), array->shape_ptr() + array->ndim()),
                             {array, const_cast<void*>(array->data())}, DeviceOf(*array));
  if (IsAligned(view)) return view;
  Provider* const provider = ValueOrRaise(ProviderFor(view.device()));
  return ValueWithoutGil([&]() -> absl::StatusOr<Tensor> {
    COFACTOR_RETURN_IF_ERROR(provider->WaitUntilIdle());
    return view.Clone(view.device());
  });
}

// The array keeps the Python object alive.
nb::ndarray<nb::array_api> ToDlpack(nb::pointer_and_handle<Tensor> self) {
  const Tensor& tensor = *self.p;
  const absl::InlinedVector<size_t, 6> shape(tensor.shape().begin(), tensor.shape().end());
  return {tensor.data(),
          shape.size(),
          shape.data(),
          self.h,
          /*strides=*/nullptr,
          DlpackTypeOf(tensor.dtype()),
          tensor.device().is_cpu() ? nb::device::cpu::value : nb::device::cuda::value,
          tensor.device().index};
}

// For a library whose streams we do not know. As after cudaFree, its work on the tensor is done
// before the memory is used again.
Tensor ReleasedWhenIdle(const Tensor& tensor) {
  Provider* const provider = ValueOrRaise(ProviderFor(tensor.device()));
  const auto wait = [provider, kept = tensor](void*) { provider->WaitUntilIdle().IgnoreError(); };
  return Tensor::Wrap(tensor.dtype(), tensor.shape(), {tensor.data(), wait}, tensor.device());
}

template <DType kFrom, DType kTo>
Tensor Reinterpret(const Tensor& tensor) {
  if (tensor.dtype() != kFrom) throw nb::type_error("it has another element type");
  return Tensor::Wrap(kTo, tensor.shape(), tensor.memory(), tensor.device());
}

}  // namespace

nb::object ToCapsule(Tensor tensor) {
  const nb::object owner = nb::cast(std::move(tensor));
  return nb::cast(nb::ndarray<>(ToDlpack({nb::inst_ptr<Tensor>(owner), owner})));
}

void BindTensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def(nb::init<>())
      .def_prop_ro("dtype", [](const Tensor& tensor) { return NameOf(tensor.dtype()); })
      .def_prop_ro("is_cpu", [](const Tensor& tensor) { return tensor.device().is_cpu(); })
      .def("bfloat16_as_bits", Reinterpret<kBFloat16, kUint16>)
      .def("bits_as_bfloat16", Reinterpret<kUint16, kBFloat16>)
      .def("released_when_idle", ReleasedWhenIdle)
      .def("to_dlpack", ToDlpack);
  module.def("from_dlpack", FromDlpack);
}

}  // namespace cofactor::python
