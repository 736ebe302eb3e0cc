// Graphs: reading, writing and differentiating them.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "call.h"
#include "cofactor/autograd/gradient.h"
#include "cofactor/frontends/c/save.h"
#include "cofactor/frontends/onnx/onnx.h"
#include "cofactor/ops/random/random.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor::python {
namespace {

using Names = std::vector<std::string>;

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

// A file may hold text that is not UTF-8.
nb::object TextOf(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

nb::tuple Read(absl::FunctionRef<absl::StatusOr<Graph>(ModelFacts*)> read) {
  ModelFacts facts;
  Graph graph = ValueWithoutGil([&] { return read(&facts); });
  const nb::dict metadata;
  for (const auto& [key, value] : facts.metadata) metadata[TextOf(key)] = TextOf(value);
  nb::list names;
  for (const std::string& name : facts.trainable_weights.value_or(Names()))
    names.append(TextOf(name));
  return nb::make_tuple(std::move(graph),
                        nb::make_tuple(TextOf(facts.producer), TextOf(facts.graph_name),
                                       TextOf(facts.domain), TextOf(facts.description),
                                       TextOf(facts.graph_description), facts.version, metadata),
                        facts.trainable_weights.ok()
                            ? names
                            : TextOf(std::string(facts.trainable_weights.status().message())));
}

nb::tuple ReadPath(const std::filesystem::path& path) {
  return Read([&](ModelFacts* facts) { return LoadOnnx(path, DeferWarning, facts); });
}

nb::tuple ReadBytes(const nb::bytes& model) {
  const std::string_view bytes(model.c_str(), model.size());
  return Read([&](ModelFacts* facts) { return ParseOnnx(bytes, DeferWarning, facts); });
}

void Save(const Graph& graph, const std::filesystem::path& path, bool strict,
          bool for_onnxruntime) {
  const ExportOptions options{.strict = strict, .for_onnxruntime = for_onnxruntime};
  WithoutGil([&] { return SaveOnnx(graph, path, options); });
}

nb::bytes Serialize(const Graph& graph, bool strict, bool for_onnxruntime) {
  const ExportOptions options{.strict = strict, .for_onnxruntime = for_onnxruntime};
  const std::string bytes = ValueWithoutGil([&] { return SerializeOnnx(graph, options); });
  return nb::bytes(bytes.data(), bytes.size());
}

void SaveAsC(const Graph& graph, const std::filesystem::path& path, const std::string& name,
             const std::map<std::string, int64_t>& dims, const NamedTensors& constants,
             bool nan_on_failure, bool fuse) {
  const OnFailure on_failure = nan_on_failure ? OnFailure::kNan : OnFailure::kError;
  WithoutGil([&] { return SaveC(graph, path, {name, dims, constants, on_failure, fuse}); });
}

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

using Sizes = std::vector<std::variant<int64_t, std::string>>;

// A size that the graph declares counts for more than a name that is given for it.
nb::list OutputsFor(Graph graph, const std::vector<std::optional<Sizes>>& shapes) {
  for (size_t i = 0; i < std::min(shapes.size(), graph.inputs.size()); ++i) {
    const std::optional<Sizes>& shape = shapes[i];
    TensorType& type = graph.values[graph.inputs[i].value].type;
    if (!shape) {
      if (graph.inputs[i].default_value.defined()) type = graph.inputs[i].default_value.type();
      continue;
    }
    if (!type.dims || type.dims->size() != shape->size()) type.dims = Dims(shape->size());
    for (size_t axis = 0; Dim& dim : *type.dims) {
      const auto& given = (*shape)[axis++];
      if (!dim.size) dim = std::visit([](const auto& size) { return Dim(size); }, given);
    }
  }
  return OutputsOf(ValueWithoutGil([&] { return Rebuild(graph); }));
}

// A constant, or the default of an input.
Tensor& PlaceOfWeight(Graph& graph, const std::string& name) {
  const ValueId id = ValueOrRaise(graph.Find(name));
  const auto input = std::ranges::find(graph.inputs, id, &GraphInput::value);
  Tensor& place = input != graph.inputs.end() ? input->default_value : graph.values[id].constant;
  if (!place.defined()) RaiseIfError(Invalid("\"", name, "\" is no weight"));
  return place;
}

Tensor Weight(Graph& graph, const std::string& name) {
  return ValueOrRaise(PlaceOfWeight(graph, name).Clone());
}

Graph WithWeights(Graph graph, const NamedTensors& weights) {
  for (const auto& [name, value] : weights) {
    Tensor& place = PlaceOfWeight(graph, name);
    place = ValueOrRaise(Tensor::Allocate(place.dtype(), place.shape()));
    RaiseIfError(Annotate(place.CopyFrom(value), absl::StrCat("weight \"", name, "\"")));
  }
  return graph;
}

Graph WithRequiredInputs(Graph graph, const Names& names) {
  for (const std::string& name : names) {
    const ValueId id = ValueOrRaise(graph.Find(name));
    const auto input = std::ranges::find(graph.inputs, id, &GraphInput::value);
    if (input != graph.inputs.end()) {
      input->default_value = {};
    } else {
      graph.values[id] = {.name = name, .type = PlaceOfWeight(graph, name).type()};
      graph.inputs.push_back({id});
    }
  }
  return graph;
}

Graph WithLastOutputs(Graph graph, size_t count) {
  graph.outputs.erase(graph.outputs.begin(),
                      graph.outputs.end() - std::min(count, graph.outputs.size()));
  return graph;
}

}  // namespace

void BindGraph(nb::module_& module) {
  module.def("read_path", ReadPath).def("read_bytes", ReadBytes);
  nb::class_<Graph>(module, "Graph")
      .def("save", Save, nb::arg(), nb::arg() = false, nb::arg("for_onnxruntime") = false)
      .def("save_c", SaveAsC)
      .def("serialize", Serialize, nb::arg() = false, nb::arg("for_onnxruntime") = false)
      .def("inputs", InputsOf)
      .def("outputs", OutputsOf)
      .def("find_input", [](const Graph& graph,
                            std::string_view name) { return ValueOrRaise(graph.FindInput(name)); })
      .def("outputs_for", OutputsFor)
      .def("weight", Weight)
      .def("with_weights", WithWeights)
      .def("with_required_inputs", WithRequiredInputs)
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
