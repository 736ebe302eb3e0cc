// Runs on PyTorch's tensors through their Python attributes. The same steps in Python, or through
// DLPack, take longer than a small run.
#include <bit>

#include "call.h"
#include "cofactor/runtime/session/session.h"
#include "tensor.h"

namespace cofactor::python {
namespace {

class TorchRunner {
 public:
  // A list, or None if an input is not a plain tensor on the CPU or the session's device.
  nb::object Run(const Session& session, const nb::list& arrays) const {
    const Device device = session.device();
    std::vector<Tensor> inputs;
    inputs.reserve(arrays.size());
    std::vector<nb::object> dense;
    dense.reserve(arrays.size());
    nb::handle on_gpu;
    for (const nb::handle array : arrays) {
      const Tensor& view =
          inputs.emplace_back(array.is_none() ? Tensor() : ViewOf(array, dense.emplace_back()));
      if (!array.is_none() && !view.defined()) return nb::none();
      if (view.device().is_cpu()) continue;
      if (view.device() != device) return nb::none();
      on_gpu = array;
    }
    if (inputs.size() != session.graph().inputs.size()) return nb::none();

    std::vector<Tensor> outputs(session.graph().outputs.size());
    std::vector<nb::object> made(outputs.size());
    const auto allocate = [&](size_t i, DType dtype, const Shape& shape) -> absl::StatusOr<Tensor> {
      void* data = nullptr;
      COFACTOR_RETURN_IF_ERROR(WithGil([&] {
        nb::list sizes;
        for (const int64_t size : shape) sizes.append(size);
        made[i] = on_gpu.attr(new_empty_)(sizes, nb::arg("dtype") = dtypes_.at(dtype));
        data = AddressOf(made[i]);
      }));
      return Tensor::Wrap(dtype, shape, {std::shared_ptr<void>(), data}, device);
    };
    RunOptions options;
    if (on_gpu.is_valid()) {
      options.allocate_output = std::cref(allocate);
      options.stream = std::bit_cast<void*>(nb::cast<uintptr_t>(current_stream_(device.index)));
    }
    WithoutGil([&] { return session.Run(inputs, outputs, options); });
    nb::list results;
    for (size_t i = 0; i < outputs.size(); ++i)
      results.append(on_gpu.is_valid() ? made[i] : from_dlpack_(ToCapsule(std::move(outputs[i]))));
    return results;
  }

 private:
  static nb::handle Name(const char* name) { return PyUnicode_InternFromString(name); }
  static bool IsTrue(const nb::object& answer) { return answer.ptr() == Py_True; }
  void* AddressOf(nb::handle array) const {
    return std::bit_cast<void*>(nb::cast<uintptr_t>(array.attr(data_ptr_)()));
  }

  // Undefined unless its memory holds its elements as they are. `dense` gets the owner of that
  // memory.
  Tensor ViewOf(nb::handle array, nb::object& dense) const {
    if (!array.type().is(tensor_) && !array.type().is(parameter_)) return {};
    try {
      const nb::object type = array.attr(dtype_);
      const auto dtype =
          std::ranges::find_if(dtypes_, [&](const auto& entry) { return entry.second.is(type); });
      const bool is_cuda = IsTrue(array.attr(is_cuda_));
      if (dtype == dtypes_.end() || !(is_cuda || IsTrue(array.attr(is_cpu_))) ||
          IsTrue(array.attr(is_neg_)()) ||
          (kComplexTypes.Has(dtype->first) && IsTrue(array.attr(is_conj_)())))
        return {};
      dense = array.attr(contiguous_)();
      Shape shape;
      for (const nb::handle size : nb::borrow<nb::tuple>(array.attr(shape_)))
        shape.push_back(nb::cast<int64_t>(size));
      const Device device =
          is_cuda ? Device{DeviceKind::kCuda, nb::cast<int>(array.attr(get_device_)())} : Device();
      Tensor view = Tensor::Wrap(dtype->first, std::move(shape),
                                 {std::shared_ptr<void>(), AddressOf(dense)}, device);
      return view.data() != nullptr && IsAligned(view) ? view : Tensor();
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_RuntimeError)) throw;
      return {};  // it has no memory of its own, as a sparse one
    }
  }

  std::map<DType, nb::object> TypesOfTorch() const {
    std::map<DType, nb::object> types;
    for (const DType dtype : kAllTypes.List())
      types[dtype] = torch_.attr(std::string(NameOf(dtype)).c_str());
    return types;
  }

  nb::object torch_ = nb::module_::import_("torch");
  nb::object tensor_ = torch_.attr("Tensor");
  nb::object parameter_ = torch_.attr("nn").attr("Parameter");
  nb::object from_dlpack_ = torch_.attr("from_dlpack");
  // Only a build of PyTorch for CUDA has it.
  nb::object current_stream_ =
      nb::getattr(torch_.attr("_C"), "_cuda_getCurrentRawStream", nb::none());
  std::map<DType, nb::object> dtypes_ = TypesOfTorch();
  nb::handle data_ptr_ = Name("data_ptr"), dtype_ = Name("dtype"), get_device_ = Name("get_device"),
             is_conj_ = Name("is_conj"), contiguous_ = Name("contiguous"), is_cpu_ = Name("is_cpu"),
             is_cuda_ = Name("is_cuda"), is_neg_ = Name("is_neg"), new_empty_ = Name("new_empty"),
             shape_ = Name("shape");
};

}  // namespace

void BindTorch(nb::module_& module) {
  nb::class_<TorchRunner>(module, "TorchRunner").def(nb::init<>()).def("run", &TorchRunner::Run);
}

}  // namespace cofactor::python
