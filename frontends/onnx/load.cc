// From the bytes of a file to a model.

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "cofactor/frontends/onnx/import.h"
#include "cofactor/frontends/onnx/onnx.h"
#include "cofactor/frontends/onnx/prepare.h"
#include "cofactor/runtime/tensor/limits.h"
#include "onnx/defs/parser.h"

namespace cofactor {
namespace {

// A subgraph lies three messages below its parent. This leaves the usual excess to the importer,
// whose message names the node.
constexpr int kMaxMessageDepth = 10 * kMaxNesting;

absl::Status ExplainUnreadable(std::string_view bytes) {
  const auto seems = [](std::string_view what) {
    return Invalid("not an ONNX model: it seems to be ", what);
  };
  if (bytes.empty()) return Invalid("the file is empty");
  if (bytes.starts_with("version https://git-lfs"))
    return seems("a Git LFS pointer; fetch it with `git lfs pull`");
  if (bytes.starts_with("PK") || bytes.starts_with("\x80"))
    return seems("a PyTorch checkpoint, or another zip or pickle file");
  if (bytes.starts_with("\x93NUMPY")) return seems("a .npy file");
  if (bytes.starts_with("<"))
    return seems("a web page, or ONNX's text syntax, whose name must end in .onnxtxt");
  // A model begins with its IR version, which is field 1.
  if (bytes.starts_with("\x08"))
    return Invalid("the model is cut off or damaged after ", bytes.size(),
                   " bytes, or its subgraphs are nested more than ", kMaxNesting, " deep");
  return Invalid("not an ONNX model");
}

absl::StatusOr<onnx::ModelProto> ParseBinary(std::string_view bytes) {
  if (bytes.size() > INT32_MAX) return Invalid("ONNX's format holds at most 2 GiB in one file");
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(kMaxMessageDepth);
  onnx::ModelProto model;
  if (!model.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage() ||
      !model.has_graph() || model.opset_import_size() == 0) {
    return ExplainUnreadable(bytes);
  }
  return model;
}

// Outside strings and comments. ONNX's parser recurses into each bracket, with no limit.
int DeepestBracket(std::string_view text) {
  int deepest = 0;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '#') at = std::min(text.find('\n', at), text.size());
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    }
    if (absl::StrContains("([{<", c)) deepest = std::max(deepest, ++depth);
    if (absl::StrContains(")]}>", c) && !text.substr(0, at).ends_with('=')) --depth;
  }
  return deepest;
}

absl::StatusOr<onnx::ModelProto> ParseText(std::string_view text) {
  // Without a byte-order mark, and with any line end as a newline, which alone ends a comment.
  const std::string source =
      absl::StrReplaceAll(absl::StripPrefix(text, "\xEF\xBB\xBF"), {{"\r\n", "\n"}, {"\r", "\n"}});
  if (source.empty()) return Invalid("the file is empty");
  if (source.find('\0') != std::string::npos) return Invalid("it is not UTF-8 text");
  if (DeepestBracket(source) > 2 * kMaxNesting + 8)
    return Invalid("its subgraphs or types are nested more than ", kMaxNesting, " deep");
  onnx::ModelProto model;
  try {
    onnx::OnnxParser parser(source.c_str());
    const onnx::Common::Status parsed = parser.Parse(model);
    if (!parsed.IsOK()) return Invalid(absl::StrReplaceAll(parsed.ErrorMessage(), {{"\n", " "}}));
  } catch (const std::exception& error) {
    return Invalid("the text cannot be parsed: ", error.what());
  }
  return model;
}

absl::StatusOr<Graph> PrepareAndImport(absl::StatusOr<onnx::ModelProto> model,
                                       const std::optional<Path>& file,
                                       const WarningHandler& on_warning,
                                       ModelFacts* facts = nullptr) {
  COFACTOR_RETURN_IF_ERROR(model.status());
  if (facts != nullptr) *facts = FactsOf(*model);
  COFACTOR_RETURN_IF_ERROR(PrepareModel(*model));
  return ImportModel(*model, file, on_warning);
}

}  // namespace

absl::StatusOr<onnx::ModelProto> ReadModel(const Path& path) {
  COFACTOR_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  return Annotate(HasExtension(path, ".onnxtxt") ? ParseText(bytes) : ParseBinary(bytes),
                  path.string());
}

absl::StatusOr<Graph> LoadOnnx(const Path& path, const WarningHandler& on_warning,
                               ModelFacts* facts) {
  COFACTOR_ASSIGN_OR_RETURN(onnx::ModelProto model, ReadModel(path));
  return Annotate(PrepareAndImport(std::move(model), path, on_warning, facts), path.string());
}

absl::StatusOr<Graph> ParseOnnx(std::string_view bytes, const WarningHandler& on_warning,
                                ModelFacts* facts) {
  return PrepareAndImport(ParseBinary(bytes), std::nullopt, on_warning, facts);
}

absl::StatusOr<Graph> ParseOnnxText(std::string_view text, const WarningHandler& on_warning) {
  return PrepareAndImport(ParseText(text), std::nullopt, on_warning);
}

}  // namespace cofactor
