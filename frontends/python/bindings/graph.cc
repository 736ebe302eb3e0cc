// Graphs: reading, writing and differentiating them.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "call.h"
#include "cofactor/autograd/gradient.h"
#include "cofactor/frontends/c/save.h"
#include "cofactor/frontends/onnx/onnx.h"
#include "cofactor/ops/random/random.h"

namespace cofactor::python {
namespace {

nb::object ShapeFor(const TensorType& type) {
  if (!type.dims) return nb::none();
  nb::list shape;
  for (const Dim& dim : *type.dims)
    shape.append(dim.size           ? nb::cast(*dim.size)
                 : dim.name.empty() ? nb::none()
                                    : nb::cast(dim.name));
  return shape;
}

nb::tuple Describe(const std::string& name, const TensorType& type, bool optional) {
  return nb::make_tuple(name, NameOf(type.dtype), ShapeFor(type), optional);
}

nb::list InputsOf(const Graph& graph) {
  nb::list inputs;
  for (const auto& [id, default_value] : graph.inputs)
    inputs.append(Describe(graph[id].name, graph[id].type, default_value.defined()));
  return inputs;
}

nb::list OutputsOf(const Graph& graph) {
  nb::list outputs;
  for (const GraphOutput& output : graph.outputs)
    outputs.append(Describe(output.name, graph[output.value].type, false));
  return outputs;
}

Graph Load(const std::filesystem::path& path) {
  return ValueWithoutGil([&] { return LoadOnnx(path, DeferWarning); });
}

Graph Parse(const nb::bytes& model) {
  const std::string_view bytes(model.c_str(), model.size());
  return ValueWithoutGil([&] { return ParseOnnx(bytes, DeferWarning); });
}

void Save(const Graph& graph, const std::filesystem::path& path, bool strict) {
  WithoutGil([&] { return SaveOnnx(graph, path, {.strict = strict}); });
}

nb::bytes Serialize(const Graph& graph, bool strict) {
  const std::string bytes =
      ValueWithoutGil([&] { return SerializeOnnx(graph, {.strict = strict}); });
  return nb::bytes(bytes.data(), bytes.size());
}

void SaveForOnnxRuntime(const Graph& graph, const std::filesystem::path& path) {
  WithoutGil([&] { return SaveOnnx(graph, path, {.for_onnxruntime = true}); });
}

nb::bytes SerializeForOnnxRuntime(const Graph& graph) {
  const std::string bytes =
      ValueWithoutGil([&] { return SerializeOnnx(graph, {.for_onnxruntime = true}); });
  return nb::bytes(bytes.data(), bytes.size());
}

void SaveAsC(const Graph& graph, const std::filesystem::path& path, const std::string& name,
             const std::map<std::string, int64_t>& dims, const NamedTensors& constants,
             bool nan_on_failure, bool fuse) {
  const OnFailure on_failure = nan_on_failure ? OnFailure::kNan : OnFailure::kError;
  WithoutGil([&] { return SaveC(graph, path, {name, dims, constants, on_failure, fuse}); });
}

using Names = std::vector<std::string>;

Graph Gradient(const Graph& graph, const Names& wrt, const Names& of, const std::string& suffix) {
  return ValueWithoutGil([&] { return GradientGraph(graph, {wrt, of, suffix}); });
}

Graph WithTangents(const Graph& graph, const Names& wrt, const Names& of,
                   const std::string& suffix) {
  return ValueWithoutGil([&] { return JvpGraph(graph, {wrt, of, suffix}); });
}

// The mode is its position in JacobianMode.
Graph WithJacobians(const Graph& graph, const Names& wrt, const Names& of, int batch_dims,
                    int mode) {
  return ValueWithoutGil(
      [&] { return JacobianGraph(graph, {wrt, of, batch_dims, static_cast<JacobianMode>(mode)}); });
}

Graph WithHessians(const Graph& graph, const Names& wrt, const Names& of, int batch_dims) {
  return ValueWithoutGil([&] { return HessianGraph(graph, {wrt, of, batch_dims}); });
}

Graph Batched(const Graph& graph, const Names& shared, const std::string& axis_name) {
  return ValueWithoutGil([&] { return VmapGraph(graph, {shared, axis_name}); });
}

Graph WithLastOutputs(Graph graph, size_t count) {
  graph.outputs.erase(graph.outputs.begin(),
                      graph.outputs.end() - std::min(count, graph.outputs.size()));
  return graph;
}

}  // namespace

void BindGraph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def_static("load", Load)
      .def_static("parse", Parse)
      .def("save", Save)
      .def("save_c", SaveAsC)
      .def("save_for_onnxruntime", SaveForOnnxRuntime)
      .def("serialize", Serialize)
      .def("serialize_for_onnxruntime", SerializeForOnnxRuntime)
      .def("inputs", InputsOf)
      .def("outputs", OutputsOf)
      .def("find_input", [](const Graph& graph,
                            std::string_view name) { return ValueOrRaise(graph.FindInput(name)); })
      .def("without_state", WithoutState)
      .def("gradient", Gradient)
      .def("jvp", WithTangents)
      .def("jacobian", WithJacobians)
      .def("hessian", WithHessians)
      .def("vmap", Batched)
      .def("with_random_key", [](const Graph& graph) { return ValueOrRaise(WithRandomKey(graph)); })
      .def("with_last_outputs", WithLastOutputs);
}

}  // namespace cofactor::python
