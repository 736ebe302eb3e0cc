// Runs on NumPy's arrays through its C interface. The same steps in Python, or through DLPack, take
// longer than a small run.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include "call.h"
#include "cofactor/runtime/session/session.h"
#include "module.h"

namespace cofactor::python {
namespace {

class NumpyRunner {
 public:
  // `names` are those of the session's inputs.
  NumpyRunner(Session session, const nb::list& names) : session_(std::move(session)) {
    for (size_t i = 0; i < session_.graph().inputs.size(); ++i) positions_[names[i]] = i;
    const Graph& graph = session_.graph();
    is_usable_ = std::ranges::none_of(graph.outputs, [&](const GraphOutput& output) {
      return graph[output.value].type.dtype == kBFloat16;
    });
  }

  // Each gives a list, or None unless all inputs are plain arrays.
  nb::object Run(const nb::list& arrays) const {
    Inputs inputs(arrays.size());
    for (size_t i = 0; const nb::handle array : arrays) {
      if (!array.is_none() && !inputs.Set(i, array)) return nb::none();
      ++i;
    }
    return RunOn(inputs);
  }

  nb::object RunByName(nb::handle feed) const {
    if (!PyDict_CheckExact(feed.ptr())) return nb::none();
    Inputs inputs(session_.graph().inputs.size());
    for (const auto [name, array] : nb::borrow<nb::dict>(feed)) {
      PyObject* const position = PyDict_GetItem(positions_.ptr(), name.ptr());
      if (position == nullptr || !inputs.Set(PyLong_AsSize_t(position), array)) return nb::none();
    }
    return RunOn(inputs);
  }

 private:
  static constexpr std::array<std::pair<NPY_TYPES, DType>, 16> kTypes = {
      {{NPY_FLOAT32, kFloat32},
       {NPY_FLOAT64, kFloat64},
       {NPY_INT64, kInt64},
       {NPY_INT32, kInt32},
       {NPY_BOOL, kBool},
       {NPY_COMPLEX64, kComplex64},
       {NPY_COMPLEX128, kComplex128},
       {NPY_FLOAT16, kFloat16},
       {NPY_INT8, kInt8},
       {NPY_INT16, kInt16},
       {NPY_UINT8, kUint8},
       {NPY_UINT16, kUint16},
       {NPY_UINT32, kUint32},
       {NPY_UINT64, kUint64},
       {NPY_LONGLONG, kInt64},
       {NPY_ULONGLONG, kUint64}}};

  static PyArrayObject* AsArray(nb::handle array) {
    return reinterpret_cast<PyArrayObject*>(array.ptr());
  }

  static nb::object Checked(PyObject* made) {
    if (made == nullptr) throw nb::python_error();
    return nb::steal(made);
  }

  struct Inputs {
    explicit Inputs(size_t count) : tensors(count) {}

    // A view, or a copy if the array is not dense, aligned and in this machine's order of bytes.
    bool Set(size_t position, nb::handle array) {
      if (!PyArray_CheckExact(array.ptr())) return false;
      const auto* const type = std::ranges::find(kTypes, PyArray_TYPE(AsArray(array)),
                                                 [](auto pair) -> int { return pair.first; });
      if (type == kTypes.end()) return false;
      owners.push_back(
          PyArray_ISCARRAY_RO(AsArray(array))
              ? nb::borrow(array)
              : Checked(PyArray_FromArray(AsArray(array), PyArray_DescrFromType(type->first),
                                          NPY_ARRAY_CARRAY_RO)));
      PyArrayObject* const dense = AsArray(owners.back());
      const npy_intp* const sizes = PyArray_DIMS(dense);
      tensors[position] = Tensor::Wrap(type->second, Shape(sizes, sizes + PyArray_NDIM(dense)),
                                       {std::shared_ptr<void>(), PyArray_DATA(dense)});
      return true;
    }

    absl::InlinedVector<Tensor, 8> tensors;
    absl::InlinedVector<nb::object, 8> owners;  // another thread may drop an array during the run
  };

  nb::object RunOn(const Inputs& inputs) const {
    if (!is_usable_ || inputs.tensors.size() != session_.graph().inputs.size()) return nb::none();
    absl::InlinedVector<Tensor, 8> outputs(session_.graph().outputs.size());
    WithoutGil([&] { return session_.Run(inputs.tensors, outputs); });
    nb::list results;
    for (Tensor& output : outputs) results.append(ViewOf(std::move(output)));
    return results;
  }

  static nb::object ViewOf(Tensor tensor) {
    const int type =
        std::ranges::find(kTypes, tensor.dtype(), [](auto pair) { return pair.second; })->first;
    nb::object array = Checked(PyArray_SimpleNewFromData(
        static_cast<int>(tensor.shape().size()), tensor.shape().data(), type, tensor.data()));
    if (PyArray_SetBaseObject(AsArray(array), nb::cast(std::move(tensor)).release().ptr()) != 0)
      throw nb::python_error();
    return array;
  }

  Session session_;
  nb::dict positions_;
  bool is_usable_;
};

}  // namespace

void BindNumpy(nb::module_& module) {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
  nb::class_<NumpyRunner>(module, "NumpyRunner")
      .def(nb::init<Session, const nb::list&>())
      .def("run", &NumpyRunner::Run)
      .def("run_by_name", &NumpyRunner::RunByName);
}

}  // namespace cofactor::python
