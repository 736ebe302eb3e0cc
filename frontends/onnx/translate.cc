#include "cofactor/frontends/onnx/translate.h"

#include "absl/strings/match.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/linalg/linalg.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/registry.h"

namespace cofactor {
namespace {

using Outputs = absl::StatusOr<std::vector<Value>>;

// An attribute that became an input.
struct MovedAttribute {
  std::string_view op;
  int64_t input_since;  // the opset
  std::string_view attribute;
  size_t input;
};

constexpr auto kMovedAttributes = std::to_array<MovedAttribute>({
    {"Pad", 11, "pads", 1},
    {"Pad", 11, "value", 2},
    {"ReduceMax", 18, "axes", 1},
    {"ReduceSum", 13, "axes", 1},
    {"Slice", 10, "starts", 1},
    {"Slice", 10, "ends", 2},
    {"Slice", 10, "axes", 3},
    {"Squeeze", 13, "axes", 1},
    {"Unsqueeze", 13, "axes", 1},
});

absl::StatusOr<Tensor> AsTensor(const Attribute& attribute) {
  if (const auto* tensor = std::get_if<Tensor>(&attribute)) return *tensor;
  if (const auto* integer = std::get_if<int64_t>(&attribute)) return Tensor::Scalar(*integer);
  if (const auto* integers = std::get_if<Ints>(&attribute)) return Tensor::Vector(*integers);
  if (const auto* real = std::get_if<double>(&attribute)) return Tensor::Scalar(*real).As(kFloat32);
  if (const auto* reals = std::get_if<std::vector<double>>(&attribute))
    return Tensor::Vector(*reals).As(kFloat32);
  return Unsupported("an attribute that should hold numbers does not");
}

absl::StatusOr<bool> TakeFlag(FileNode& node, const std::string& name, bool otherwise) {
  const auto taken = node.attributes.extract(name);
  if (!taken) return otherwise;
  if (const auto* value = std::get_if<int64_t>(&taken.mapped())) return *value != 0;
  return Invalid("the attribute \"", name, "\" must be an integer");
}

absl::Status UpgradeOpset(FileNode& node) {
  for (const MovedAttribute& moved : kMovedAttributes) {
    if (moved.op != node.op || node.opset >= moved.input_since || node.inputs.empty()) continue;
    const auto taken = node.attributes.extract(std::string(moved.attribute));
    if (!taken) continue;
    COFACTOR_ASSIGN_OR_RETURN(const Tensor value, AsTensor(taken.mapped()));
    node.inputs.resize(std::max(node.inputs.size(), moved.input + 1));
    node.inputs[moved.input] =
        node.builder.Constant(value.dtype() == kFloat32 ? value.As(node.inputs[0].dtype()) : value);
  }
  return absl::OkStatus();
}

// An operator that the registry has under the same name.
Outputs Primitive(FileNode node) {
  COFACTOR_RETURN_IF_ERROR(UpgradeOpset(node));
  const OpDef& op = *Registry::Default().FindOp(node.op);
  bool check = false;
  if (op.has_check) {
    const size_t info = op.outputs.size() - 1;
    const bool names_info = node.output_names.size() > info && !node.output_names[info].empty();
    COFACTOR_ASSIGN_OR_RETURN(check, TakeFlag(node, "check", !names_info));
  }
  return node.builder.Apply(node.op, node.inputs, std::move(node.attributes), check);
}

Outputs CastNode(FileNode node) {
  // These concern only the 8-bit floats, which Cast refuses.
  node.attributes.erase("saturate");
  node.attributes.erase("round_mode");
  return Primitive(std::move(node));
}

Outputs ConstantNode(const FileNode& node) {
  if (node.attributes.size() != 1 || !node.attributes.begin()->first.starts_with("value") ||
      !node.inputs.empty()) {
    return Invalid("it needs one attribute with its value, and no input");
  }
  COFACTOR_ASSIGN_OR_RETURN(const Tensor value, AsTensor(node.attributes.begin()->second));
  return std::vector{node.builder.Constant(value)};
}

Outputs ConstantOfShapeNode(FileNode node) {
  const auto given = node.attributes.extract("value");
  COFACTOR_ASSIGN_OR_RETURN(Tensor value, AsTensor(given ? given.mapped() : 0.0));
  COFACTOR_ASSIGN_OR_RETURN(value, value.Reshaped({}));
  node.inputs.insert(node.inputs.begin(), node.builder.Constant(value));
  return node.builder.Apply("Expand", node.inputs, std::move(node.attributes));
}

Outputs MicrosoftInverse(const FileNode& node) {
  return std::vector{node.builder.Apply("Inverse", node.inputs, node.attributes, true)[0]};
}

// scikit-learn's converter writes `lower` for any matrix, so it means nothing.
Outputs MicrosoftSolve(FileNode node) {
  node.attributes.erase("lower");
  COFACTOR_ASSIGN_OR_RETURN(const bool transposed, TakeFlag(node, "transposed", false));
  if (transposed && !node.inputs.empty()) node.inputs[0] = Einsum("...ij->...ji", {node.inputs[0]});
  return std::vector{node.builder.Apply("Solve", node.inputs, node.attributes, true)[0]};
}

struct SpecialCase {
  std::string_view domain;
  std::string_view op;
  Translator translate;
};

std::vector<SpecialCase> SpecialCases() {
  return {{"", "Cast", CastNode},
          {"", "Constant", ConstantNode},
          {"", "ConstantOfShape", ConstantOfShapeNode},
          {"", "Det", Primitive},
          {kMicrosoftDomain, "Inverse", MicrosoftInverse},
          {kMicrosoftDomain, "Solve", MicrosoftSolve}};
}

}  // namespace

Translator FindTranslator(std::string_view domain, std::string_view op) {
  for (const SpecialCase& special : SpecialCases()) {
    if (special.domain == domain && special.op == op) return special.translate;
  }
  const OpDef* def = Registry::Default().FindOp(op);
  return def != nullptr && def->domain == domain && domain != kInternalDomain ? Primitive
                                                                              : Translator();
}

std::string QualifiedName(std::string_view domain, std::string_view op) {
  return absl::StrCat(domain, domain.empty() ? "" : "::", op);
}

std::string NearMiss(std::string_view domain, std::string_view op) {
  std::vector<SpecialCase> known;
  for (const OpDef* def : Registry::Default().ops()) known.push_back({def->domain, def->name});
  std::ranges::copy(SpecialCases(), std::back_inserter(known));
  std::erase_if(known, [&](const SpecialCase& k) {
    return k.domain == kInternalDomain || !absl::EqualsIgnoreCase(k.op, op);
  });
  if (known.empty()) return "";
  const auto closest = std::ranges::max_element(
      known, {}, [&](const SpecialCase& k) { return absl::EqualsIgnoreCase(k.domain, domain); });
  return QualifiedName(closest->domain, closest->op);
}

}  // namespace cofactor
