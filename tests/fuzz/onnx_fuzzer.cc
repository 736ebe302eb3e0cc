// Imports a model, and goes on as far as it can: a run on small inputs, the gradient and its file.
#include <cstring>

#include "cofactor/cofactor.h"

namespace cofactor {
namespace {

// Open sizes are 2, and every byte is `fill`.
absl::StatusOr<NamedTensors> InputsFor(const Graph& graph, int fill) {
  NamedTensors inputs;
  for (const GraphInput& input : graph.inputs) {
    const ValueInfo& value = graph[input.value];
    Shape shape;
    for (const Dim& dim : value.type.dims.value_or(Dims(2))) shape.push_back(dim.size.value_or(2));
    COFACTOR_ASSIGN_OR_RETURN(const Tensor bytes, Tensor::Allocate(kUint8, shape));
    std::memset(bytes.data(), fill, bytes.bytes());
    COFACTOR_ASSIGN_OR_RETURN(inputs[value.name], bytes.As(value.type.dtype));
  }
  return inputs;
}

absl::Status Run(const absl::StatusOr<Graph>& graph, int fill) {
  const CancellationScope scope(std::chrono::milliseconds(100));
  COFACTOR_ASSIGN_OR_RETURN(const Session session, Session::Create(graph, {.threads = 1}));
  COFACTOR_ASSIGN_OR_RETURN(const NamedTensors inputs, InputsFor(*graph, fill));
  return session.Run(inputs).status();
}

}  // namespace
}  // namespace cofactor

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  cofactor::SetMemoryLimit(2 << 20);
  const auto graph =
      cofactor::ParseOnnx({reinterpret_cast<const char*>(data), size}, [](std::string_view) {});
  if (!graph.ok()) return 0;
  cofactor::Run(graph, static_cast<int>(size % 3)).IgnoreError();
  cofactor::SerializeOnnx(cofactor::GradientGraph(graph)).IgnoreError();
  return 0;
}
