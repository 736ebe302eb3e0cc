// The functions of c_api.h on models.
#include "cofactor/autograd/gradient.h"
#include "cofactor/frontends/c/handles.h"
#include "cofactor/frontends/onnx/onnx.h"

namespace cofactor::c_api {
namespace {

// `source` is what the new model is made from.
cofactor_status* NewModel(std::pair<const char*, const void*> source, cofactor_model** result,
                          absl::FunctionRef<absl::StatusOr<Graph>()> make) {
  if (result != nullptr) *result = nullptr;
  return Call({source, {"the place for the new model", result}}, [&]() -> absl::Status {
    COFACTOR_ASSIGN_OR_RETURN(Graph graph, make());
    *result = new cofactor_model{std::move(graph)};
    return absl::OkStatus();
  });
}

std::vector<std::string> NamesIn(const char* const* list) {
  std::vector<std::string> names;
  for (; list != nullptr && *list != nullptr; ++list) names.emplace_back(*list);
  return names;
}

}  // namespace

extern "C" {

cofactor_status* cofactor_model_load(const char* path, cofactor_model** model) {
  return NewModel({"path", path}, model, [&] { return LoadOnnx(path); });
}

cofactor_status* cofactor_model_parse(const void* bytes, size_t size, cofactor_model** model) {
  return NewModel({"bytes", bytes}, model,
                  [&] { return ParseOnnx({static_cast<const char*>(bytes), size}); });
}

cofactor_status* cofactor_model_save(const cofactor_model* model, const char* path) {
  return Call({{"model", model}, {"path", path}}, [&] { return SaveOnnx(model->graph, path); });
}

const cofactor_port* cofactor_model_inputs(const cofactor_model* model, size_t* count) {
  return ListOf(model != nullptr ? &model->ports.inputs : nullptr, count);
}

const cofactor_port* cofactor_model_outputs(const cofactor_model* model, size_t* count) {
  return ListOf(model != nullptr ? &model->ports.outputs : nullptr, count);
}

void cofactor_model_free(cofactor_model* model) { delete model; }

cofactor_status* cofactor_grad(const cofactor_model* model, const char* const* wrt,
                               const char* const* of, cofactor_model** result) {
  return NewModel({"model", model}, result,
                  [&] { return GradientGraph(model->graph, {NamesIn(wrt), NamesIn(of)}); });
}

cofactor_status* cofactor_jvp(const cofactor_model* model, const char* const* wrt,
                              const char* const* of, cofactor_model** result) {
  return NewModel({"model", model}, result,
                  [&] { return JvpGraph(model->graph, {NamesIn(wrt), NamesIn(of)}); });
}

cofactor_status* cofactor_jacobian(const cofactor_model* model, const char* const* wrt,
                                   const char* const* of, int batch_dims, int mode,
                                   cofactor_model** result) {
  return NewModel({"model", model}, result, [&]() -> absl::StatusOr<Graph> {
    if (mode < COFACTOR_AUTO_MODE || mode > COFACTOR_REVERSE_MODE)
      return Invalid("there is no mode ", mode);
    return JacobianGraph(model->graph,
                         {NamesIn(wrt), NamesIn(of), batch_dims, static_cast<JacobianMode>(mode)});
  });
}

cofactor_status* cofactor_hessian(const cofactor_model* model, const char* const* wrt,
                                  const char* const* of, int batch_dims, cofactor_model** result) {
  return NewModel({"model", model}, result, [&] {
    return HessianGraph(model->graph, {NamesIn(wrt), NamesIn(of), batch_dims});
  });
}

cofactor_status* cofactor_vmap(const cofactor_model* model, const char* const* shared,
                               const char* axis_name, cofactor_model** result) {
  return NewModel({"model", model}, result, [&] {
    VmapOptions options = {NamesIn(shared)};
    if (axis_name != nullptr) options.axis_name = axis_name;
    return VmapGraph(model->graph, options);
  });
}

}  // extern "C"
}  // namespace cofactor::c_api
