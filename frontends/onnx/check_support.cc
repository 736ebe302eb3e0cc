#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "cofactor/frontends/onnx/control_flow.h"
#include "cofactor/frontends/onnx/expansions/expansion.h"
#include "cofactor/frontends/onnx/parts.h"
#include "cofactor/frontends/onnx/prepare.h"
#include "cofactor/frontends/onnx/tensor_proto.h"

namespace cofactor {
namespace {

// What to say of an operator beside its name.
std::string HintFor(std::string_view domain, std::string_view op) {
  if (op == "ZipMap") return "; skl2onnx leaves it out if it is given options={\"zipmap\": False}";
  if (domain == kPartDomain) return "; this file is for ONNX Runtime, so load its original";
  if (const std::string meant = NearMiss(domain, op); !meant.empty())
    return "; did you mean " + meant + "?";
  const std::vector<std::pair<std::string_view, std::vector<std::string_view>>> topics = {
      {"quantisation is", {"uantize", "QLinear", "Integer", "Pack", "Unpack"}},
      {"strings are", {"String", "Regex", "TfIdf"}},
      {"sequences and optional values are", {"Sequence", "Optional"}},
      {"classical machine learning beyond linear models is", {"ai.onnx.ml::"}}};
  for (const auto& [topic, marks] : topics) {
    for (const std::string_view mark : marks) {
      if (absl::StrContains(QualifiedName(domain, op), mark))
        return absl::StrCat("; ", topic, " out of scope");
    }
  }
  return "";
}

// Each kind of finding is kept once, with the first place that has it.
class SupportSurvey {
 public:
  explicit SupportSurvey(const onnx::ModelProto& model) : model_(model) {}

  void Visit(onnx::GraphProto& graph) {
    for (const onnx::ValueInfoProto& input : graph.input()) {
      // The inputs of a subgraph need no type.
      if (input.has_type())
        Note(FromProto(input.type()).status(), "", "input \"" + input.name() + "\"");
    }
    for (const onnx::TensorProto& weight : graph.initializer())
      Note(CheckElementType(weight.data_type()), "", "weight \"" + weight.name() + "\"");
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      ForEachSubgraph(node, [&](onnx::GraphProto& inner) { Visit(inner); });
      Visit(node);
    }
  }

  absl::Status Verdict() const {
    std::vector<std::string> parts;
    if (!operators_.empty()) {
      parts.push_back(
          (operators_.size() == 1 ? "unsupported operator: " : "unsupported operators: ") +
          absl::StrJoin(operators_, ", ", absl::PairFormatter(" ")));
    }
    for (const auto& [kind, message] : others_) parts.push_back(message);
    return parts.empty() ? absl::OkStatus() : Unsupported(absl::StrJoin(parts, "; "));
  }

 private:
  static absl::Status CheckElementType(int64_t number) {
    onnx::TypeProto type;
    type.mutable_tensor_type()->set_elem_type(static_cast<int>(number));
    return FromProto(type).status();
  }

  // Other errors are left to the importer.
  void Note(const absl::Status& status, std::string_view op, const std::string& place) {
    if (absl::IsUnimplemented(status))
      others_.emplace(absl::StrCat(op, status.message()), Annotate(status, place).message());
  }

  void Visit(const onnx::NodeProto& node) {
    const std::string_view domain = ShortDomain(node.domain());
    const std::string& op = node.op_type();
    if (IsControlFlow(domain, op)) return;
    if (!FindTranslator(domain, op)) {
      if (const std::string name = QualifiedName(domain, op); !operators_.contains(name))
        operators_[name] = absl::StrCat("(node \"", LabelOf(node), "\"", HintFor(domain, op), ")");
      return;
    }
    if (node.attribute().empty()) return;
    int64_t opset = VersionOf(model_.opset_import(), domain);
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.name() == kOpsetAttribute) opset = attribute.i();
    }
    const Attributes declared = DeclaredAttributes(domain, op, opset);
    const std::string place = op + " \"" + LabelOf(node) + "\"";
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      const std::string& name = attribute.name();
      if (name == kOpsetAttribute) continue;
      // Only the value of a string can be unsupported, and other kinds fail as a mismatch.
      Note(CheckAttribute(declared, name, attribute.s()), op, place);
      if (attribute.has_t()) Note(CheckElementType(attribute.t().data_type()), "", place);
      if (name == "to") Note(CheckElementType(attribute.i()), "", place);
    }
  }

  const onnx::ModelProto& model_;
  std::map<std::string, std::string> operators_;
  std::map<std::string, std::string> others_;
};

}  // namespace

absl::Status CheckSupport(onnx::ModelProto& model) {
  SupportSurvey survey(model);
  survey.Visit(*model.mutable_graph());
  return survey.Verdict();
}

}  // namespace cofactor
