// The builder functions that cofactor.linalg makes its graphs of.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "call.h"
#include "cofactor/cofactor.h"

namespace cofactor::python {
namespace {

DType TypeNamed(std::string_view name) {
  for (const DType dtype : kAllTypes.List()) {
    if (NameOf(dtype) == name) return dtype;
  }
  throw nb::type_error(absl::StrCat("the element type ", name, " is not supported").c_str());
}

Graph TraceGraph(const std::string& name, const nb::callable& body,
                 const std::vector<std::tuple<std::string, size_t>>& types_and_ranks) {
  GraphBuilder builder;
  const GraphBuilder::Scope scope(builder, name);
  std::vector<Value> inputs;
  inputs.reserve(types_and_ranks.size());
  for (const auto& [dtype, rank] : types_and_ranks)
    inputs.push_back(builder.Input(absl::StrCat("x", inputs.size()), TypeNamed(dtype), Dims(rank)));
  for (int i = 0; const Value output : nb::cast<std::vector<Value>>(body(inputs)))
    builder.Output(absl::StrCat("y", i++), output);
  return ValueOrRaise(builder.Build());
}

// Raises a mistake at once, so that Python never sees a value without a type.
Value Checked(Value value) {
  RaiseIfError(value.builder().status());
  return value;
}

template <class... Arguments>
auto Raising(Value (*function)(Arguments...)) {
  return [function](Arguments... arguments) {
    return Checked(function(std::forward<Arguments>(arguments)...));
  };
}

std::vector<Value> ApplyNode(std::string_view op, const std::vector<Value>& inputs,
                             const std::map<std::string, int64_t>& attributes, bool check) {
  std::vector<Value> outputs = ApplyAll(op, inputs, {attributes.begin(), attributes.end()}, check);
  Checked(outputs.at(0));
  return outputs;
}

Value RankOf(Value a, std::vector<Value> tolerances) {
  tolerances.resize(2);
  return MatrixRank(a, {tolerances[0], tolerances[1]});
}

}  // namespace

void BindTracing(nb::module_& module) {
  nb::class_<Value>(module, "Value")
      .def_prop_ro("dtype", [](Value value) { return NameOf(value.dtype()); })
      .def_prop_ro("rank", &Value::rank);
  nb::enum_<Norm>(module, "Norm")
      .value("FROBENIUS", Norm::kFrobenius)
      .value("NUCLEAR", Norm::kNuclear)
      .value("TWO", Norm::kTwo)
      .value("MINUS_TWO", Norm::kMinusTwo)
      .value("ONE", Norm::kOne)
      .value("MINUS_ONE", Norm::kMinusOne)
      .value("INFINITY", Norm::kInfinity)
      .value("MINUS_INFINITY", Norm::kMinusInfinity);
  module.def("trace", TraceGraph)
      .def("apply", ApplyNode)
      .def("cast", Raising(+[](Value x, std::string_view to) { return Cast(x, TypeNamed(to)); }))
      .def("real_scalar",
           [](Value like, double x) { return like.builder().Scalar(x, RealTypeOf(like.dtype())); })
      .def("condition_number", Raising(ConditionNumber))
      .def("conj", Raising(Conj))
      .def("cross", Raising(Cross))
      .def("diagonal", Raising(Diagonal))
      .def("einsum", Raising(Einsum))
      .def("matrix_norm", Raising(MatrixNorm))
      .def("matrix_power", Raising(MatrixPower))
      .def("matrix_rank", Raising(RankOf))
      .def("matrix_transpose", Raising(MatrixTranspose))
      .def("move_axis", Raising(MoveAxis))
      .def("require", Raising(+[](Value x, Value holds, const std::string& message) {
             return Require(x, holds, message);
           }))
      .def("squeeze", Raising(Squeeze))
      .def("sum", Raising(Sum))
      .def("transpose", Raising(Transpose))
      .def("unsqueeze", Raising(Unsqueeze))
      .def("vector_norm", Raising(VectorNorm));
}

}  // namespace cofactor::python
