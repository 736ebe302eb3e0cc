#include "support/generated_c.h"

#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "cofactor/frontends/files.h"

namespace cofactor::testing {
namespace {

// From the lines " *   out y0: float64[2,3]" of a header.
Tensors OutputsIn(const std::string& header) {
  Tensors outputs;
  for (const std::string_view line : absl::StrSplit(header, '\n')) {
    if (!line.starts_with(" *   out ")) continue;
    const std::string_view type =
        line.substr(line.find(": ") + 2, line.find(']') - line.find(": ") - 2);
    const std::vector<std::string> words =
        absl::StrSplit(type, absl::ByAnyChar("[,"), absl::SkipEmpty());
    Shape shape;
    for (const std::string& size : words | std::views::drop(1)) shape.push_back(std::stoll(size));
    const std::vector<DType> all = kAllTypes.List();
    outputs.push_back(Must(Tensor::Allocate(*std::ranges::find(all, words[0], NameOf), shape)));
  }
  return outputs;
}

// It reads the inputs, and writes the code and the outputs.
std::string MainFor(const Tensors& inputs, const Tensors& outputs) {
  std::string sizes;
  std::string arguments;
  for (size_t i = 0; i < inputs.size() + outputs.size(); ++i) {
    absl::StrAppend(&sizes, (i < inputs.size() ? inputs[i] : outputs[i - inputs.size()]).bytes(),
                    ", ");
    absl::StrAppend(&arguments, "arrays[", i, "], ");
  }
  return absl::Substitute(R"(#include <stdio.h>
#include <stdlib.h>
int main(void) {
  enum { kInputs = $0, kAll = $1 };
  const size_t sizes[] = {$2MODEL_WORKSPACE_BYTES};
  void *arrays[kAll + 1];
  for (int i = 0; i <= kAll; ++i) {
    arrays[i] = memset(malloc(sizes[i]), 255, sizes[i]);
    if (i < kInputs && fread(arrays[i], 1, sizes[i], stdin) != sizes[i]) return 1;
  }
  const int code = model($3arrays[kAll]);
  fwrite(&code, sizeof code, 1, stdout);
  for (int i = kInputs; i < kAll; ++i) fwrite(arrays[i], 1, sizes[i], stdout);
  for (int i = 0; i <= kAll; ++i) free(arrays[i]);
  return 0;
}
)",
                          inputs.size(), inputs.size() + outputs.size(), sizes, arguments);
}

}  // namespace

absl::StatusOr<Tensors> RunAsC(const absl::StatusOr<Graph>& graph, const Tensors& inputs,
                               const COptions& options, std::string_view compiler) {
  COFACTOR_ASSIGN_OR_RETURN(const CFiles files, GenerateC(graph, options));
  Tensors outputs = OutputsIn(files.header);
  const Path folder = Path(::testing::TempDir()) / absl::StrCat("generated-c-", getpid());
  std::filesystem::create_directories(folder);
  const absl::Cleanup remove = [&] { std::filesystem::remove_all(folder); };
  std::string given;
  for (const Tensor& input : inputs)
    given.append(static_cast<const char*>(input.data()), input.bytes());
  COFACTOR_RETURN_IF_ERROR(WriteFile(folder / "in", {given}));
  COFACTOR_RETURN_IF_ERROR(WriteFile(folder / "model.c", {files.source, MainFor(inputs, outputs)}));
  const std::string command = absl::StrCat("cd ", folder.string(), " && ", compiler,
                                           " -std=c99 -pedantic -Wall -Wextra -Wdouble-promotion "
                                           "-Werror model.c -lm && ./a.out <in >out");
  if (std::system(command.c_str()) != 0)  // NOLINT(bugprone-command-processor)
    return absl::InternalError("this has failed: " + command);
  const std::string found = Must(ReadFile(folder / "out"));
  int code = 0;
  size_t read = found.copy(reinterpret_cast<char*>(&code), sizeof(code));
  for (const Tensor& y : outputs) read += found.copy(static_cast<char*>(y.data()), y.bytes(), read);
  if (code == 0) return outputs;
  const size_t line = files.header.find(absl::StrCat(" *   ", code, ": "));
  return absl::FailedPreconditionError(
      files.header.substr(line, files.header.find('\n', line) - line));
}

}  // namespace cofactor::testing
