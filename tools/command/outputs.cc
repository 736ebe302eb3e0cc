#include <iostream>

#include "cofactor/cofactor.h"
#include "cofactor/frontends/files.h"
#include "tensors.h"

namespace cofactor::command {

absl::Status PrintOutputs(const Graph& graph, std::span<const Tensor> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    COFACTOR_ASSIGN_OR_RETURN(const std::string text, FormatTensor(outputs[i]));
    std::cout << graph.outputs[i].name << ": " << ToString(outputs[i].type()) << '\n'
              << text << '\n';
  }
  return absl::OkStatus();
}

absl::Status CheckOutputPath(const Graph& graph, const std::string& path) {
  if (HasExtension(path, ".npy") && graph.outputs.size() != 1) {
    return Invalid("the model has ", graph.outputs.size(), " outputs, but ", path,
                   " can hold only one: use .npz");
  }
  if (HasExtension(path, ".pb"))
    return Invalid("to write .pb files, name a folder instead of ", path);
  std::error_code ignored;
  if (Path(path).has_extension() && !HasExtension(path, ".npy") && !HasExtension(path, ".npz") &&
      !std::filesystem::is_directory(path, ignored)) {
    return Invalid("cannot write ", path,
                   ": the formats are .npz and .npy, and the name of a folder may end in /");
  }
  return absl::OkStatus();
}

absl::Status SaveOutputs(const Graph& graph, std::span<const Tensor> outputs,
                         const std::string& path) {
  if (HasExtension(path, ".npy")) return SaveNpy(outputs[0], path);
  if (HasExtension(path, ".npz")) {
    NamedTensors named;
    for (size_t i = 0; i < outputs.size(); ++i) named[graph.outputs[i].name] = outputs[i];
    return SaveNpz(named, path);
  }
  return ReplaceAtomically(path, [&](const Path& folder) {
    if (std::error_code error; !std::filesystem::create_directory(folder, error))
      return Invalid(error.message());
    for (size_t i = 0; i < outputs.size(); ++i) {
      COFACTOR_RETURN_IF_ERROR(SaveTensorProto(outputs[i], graph.outputs[i].name,
                                               folder / absl::StrCat("output_", i, ".pb")));
    }
    return absl::OkStatus();
  });
}

}  // namespace cofactor::command
