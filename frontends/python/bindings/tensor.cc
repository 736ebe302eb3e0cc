// Tensors, to and from DLPack.
#include "cofactor/runtime/tensor.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>

#include "call.h"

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

Tensor FromDlpack(nb::handle source, bool as_bfloat16) {
  const auto array = std::make_shared<DenseArray>();
  if (!nb::try_cast(source, *array, /*convert=*/false))
    throw nb::type_error("it is not a dense array of numbers");
  const DType dtype = TypeOf(*array);
  const Tensor view = Tensor::Wrap(as_bfloat16 && dtype == kUint16 ? kBFloat16 : dtype,
                                   Shape(array->shape_ptr(), array->shape_ptr() + array->ndim()),
                                   {array, const_cast<void*>(array->data())}, DeviceOf(*array));
  // A GPU reads a complex number in one piece, and a model may view pairs of reals as such.
  const size_t alignment = SizeOf(RealTypeOf(dtype)) * (view.device().is_cpu() ? 1 : 2);
  if (reinterpret_cast<uintptr_t>(view.data()) % alignment == 0) return view;
  return ValueWithoutGil([&] { return view.Clone(view.device()); });
}

// The array keeps the Python object alive.
template <class Framework>
nb::ndarray<Framework> ViewOf(nb::pointer_and_handle<Tensor> self) {
  const Tensor& tensor = *self.p;
  const bool lacks_type = std::is_same_v<Framework, nb::numpy> && tensor.dtype() == kBFloat16;
  const absl::InlinedVector<size_t, 6> shape(tensor.shape().begin(), tensor.shape().end());
  return {tensor.data(),
          shape.size(),
          shape.data(),
          self.h,
          /*strides=*/nullptr,
          DlpackTypeOf(lacks_type ? kUint16 : tensor.dtype()),
          tensor.device().is_cpu() ? nb::device::cpu::value : nb::device::cuda::value,
          tensor.device().index};
}

}  // namespace

void BindTensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor", nb::is_weak_referenceable())
      .def(nb::init<>())
      .def_prop_ro("dtype", [](const Tensor& tensor) { return NameOf(tensor.dtype()); })
      .def_prop_ro("is_cpu", [](const Tensor& tensor) { return tensor.device().is_cpu(); })
      .def("to_numpy", ViewOf<nb::numpy>)
      .def("to_dlpack", ViewOf<nb::array_api>);
  module.def("from_dlpack", [](nb::handle source) { return FromDlpack(source, false); });
  module.def("from_bfloat16_bits", [](nb::handle source) { return FromDlpack(source, true); });
}

}  // namespace cofactor::python
