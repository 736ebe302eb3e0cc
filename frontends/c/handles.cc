#include "cofactor/frontends/c/handles.h"

namespace cofactor::c_api {
namespace {

// Making another might fail in the same way.
cofactor_status out_of_memory = {COFACTOR_OUT_OF_MEMORY, "out of memory"};  // NOLINT

cofactor_code CodeOf(absl::StatusCode code) {
  using enum absl::StatusCode;
  switch (code) {
    case kInvalidArgument:
    case kNotFound:
    case kUnimplemented:
    case kUnavailable: return COFACTOR_INVALID;
    case kFailedPrecondition:
    case kOutOfRange: return COFACTOR_FAILED;
    case kDeadlineExceeded: return COFACTOR_TIMED_OUT;
    case kResourceExhausted: return COFACTOR_OUT_OF_MEMORY;
    default: return COFACTOR_INTERNAL;
  }
}

absl::Status Attempt(absl::FunctionRef<absl::Status()> work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

}  // namespace

Ports::Ports(const Graph& graph) {
  for (const auto& [id, default_value] : graph.inputs)
    inputs.push_back(Describe(graph[id].name, graph[id].type, default_value.defined()));
  for (const GraphOutput& output : graph.outputs)
    outputs.push_back(Describe(output.name, graph[output.value].type, false));
}

cofactor_port Ports::Describe(const std::string& name, const TensorType& type, bool has_default) {
  auto& [sizes, names] = dims_.emplace_back();
  for (const Dim& dim : type.dims ? std::span(*type.dims) : std::span<const Dim>()) {
    sizes.push_back(dim.size.value_or(-1));
    names.push_back(dim.name.c_str());
  }
  return {name.c_str(), type.dtype,   type.dims ? static_cast<int>(sizes.size()) : -1,
          sizes.data(), names.data(), int{has_default}};
}

const cofactor_port* ListOf(const std::vector<cofactor_port>* ports, size_t* count) {
  if (count != nullptr) *count = ports != nullptr ? ports->size() : 0;
  return ports != nullptr ? ports->data() : nullptr;
}

cofactor_status* Call(std::initializer_list<std::pair<const char*, const void*>> needed,
                      absl::FunctionRef<absl::Status()> work) noexcept {
  try {
    for (const auto& [name, pointer] : needed) {
      if (pointer == nullptr)
        return new cofactor_status{COFACTOR_INVALID, absl::StrCat(name, " is NULL")};
    }
    const absl::Status status = Attempt(work);
    return status.ok() ? nullptr
                       : new cofactor_status{CodeOf(status.code()), std::string(status.message())};
  } catch (...) {
    return &out_of_memory;
  }
}

}  // namespace cofactor::c_api

cofactor_code cofactor_status_code(const cofactor_status* status) {
  return status != nullptr ? status->code : COFACTOR_OK;
}

const char* cofactor_status_message(const cofactor_status* status) {
  return status != nullptr ? status->message.c_str() : "";
}

void cofactor_status_free(cofactor_status* status) {
  if (status != &cofactor::c_api::out_of_memory) delete status;
}
