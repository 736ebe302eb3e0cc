#include "cofactor/frontends/onnx/translate.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "cofactor/frontends/onnx/expansions/expansion.h"
#include "cofactor/runtime/graph/registry.h"

namespace cofactor {
namespace {

using Outputs = absl::StatusOr<std::vector<Value>>;

// An attribute that became an input.
struct MovedAttribute {
  std::string_view op;
  int64_t input_since;  // the opset
  std::string attribute;
  size_t input;
  Attribute kind = Ints();  // a float takes the type of the first input
};

std::vector<MovedAttribute> MovedAttributes(std::string_view op, int64_t opset) {
  std::vector<MovedAttribute> moved = {
      {"Clip", 11, "min", 1, 0.0},
      {"Clip", 11, "max", 2, 0.0},
      {"Dropout", 12, "ratio", 1, 0.0},
      {"Pad", 11, "pads", 1},
      {"Pad", 11, "value", 2, 0.0},
      {"Slice", 10, "starts", 1},
      {"Slice", 10, "ends", 2},
      {"Slice", 10, "axes", 3},
      {"Split", 13, "split", 1},
      {"Squeeze", 13, "axes", 1},
      {"TopK", 10, "k", 1, 0},
      {"Unsqueeze", 13, "axes", 1},
      {"Upsample", 9, "scales", 1, std::vector<double>()},
  };
  if (op.starts_with("Reduce")) moved.push_back({op, op == "ReduceSum" ? 13 : 18, "axes", 1});
  std::erase_if(moved,
                [&](const MovedAttribute& m) { return m.op != op || opset >= m.input_since; });
  return moved;
}

absl::StatusOr<bool> TakeFlag(FileNode& node, const std::string& name, bool otherwise) {
  const auto taken = node.attributes.extract(name);
  if (!taken) return otherwise;
  if (const auto* value = std::get_if<int64_t>(&taken.mapped())) return *value != 0;
  return Invalid("the attribute \"", name, "\" must be an integer");
}

// Those that opset 7 dropped.
std::vector<std::string> AttributesOfOpset6(std::string_view op) {
  const auto is_among = [&](std::initializer_list<std::string_view> ops) {
    return std::ranges::count(ops, op) > 0;
  };
  if (is_among({"Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"}))
    return {"axis", "broadcast"};
  if (is_among({"BatchNormalization", "Dropout"})) return {"is_test"};
  if (is_among({"GRU", "LSTM", "RNN"})) return {"output_sequence"};
  return op == "Gemm" ? std::vector<std::string>{"broadcast"} : std::vector<std::string>();
}

absl::Status UpgradeOpset6(FileNode& node) {
  std::map<std::string, int64_t> dropped;
  for (const std::string& name : AttributesOfOpset6(node.op)) {
    const auto taken = node.attributes.extract(name);
    if (taken && !std::holds_alternative<int64_t>(taken.mapped()))
      return Invalid("the attribute \"", name, "\" must be an integer");
    if (taken) dropped[name] = std::get<int64_t>(taken.mapped());
  }
  if (node.op == "BatchNormalization")
    node.attributes["training_mode"] = int64_t{dropped["is_test"] == 0};
  if (node.op == "Dropout" && node.inputs.size() == 1)
    node.inputs = {node.inputs[0], {}, node.builder.Scalar(dropped["is_test"] == 0, kBool)};
  if (node.inputs.size() != 2 || !node.inputs[0] || !node.inputs[1]) return absl::OkStatus();

  // The second operand could be aligned with any axis of the first. Slopes were for the channels.
  const int rank = node.inputs[0].rank();
  Value& second = node.inputs[1];
  if (node.op == "PRelu" && second.rank() == 1 && rank > 2) dropped["axis"] = 1;
  if (!dropped.contains("axis")) return absl::OkStatus();
  COFACTOR_ASSIGN_OR_RETURN(const int axis, AxisOf(node.inputs[0], dropped["axis"]));
  if (second.rank() < 0) return Invalid("the rank of the second input must be known");
  second = WithTrailingAxes(second, rank - axis - second.rank());
  return absl::OkStatus();
}

absl::Status UpgradeOpset(FileNode& node) {
  if (node.opset < 7) COFACTOR_RETURN_IF_ERROR(UpgradeOpset6(node));
  for (const MovedAttribute& moved : MovedAttributes(node.op, node.opset)) {
    const auto taken = node.attributes.extract(moved.attribute);
    if (!taken || node.inputs.empty()) continue;
    COFACTOR_ASSIGN_OR_RETURN(const Tensor value, AttributeAsTensor(taken.mapped()));
    node.inputs.resize(std::max(node.inputs.size(), moved.input + 1));
    node.inputs[moved.input] = node.builder.Constant(
        std::holds_alternative<double>(moved.kind) ? value.As(node.inputs[0].dtype()) : value);
  }
  return absl::OkStatus();
}

// The operator of the registry that a file means, or null. Det is in two domains.
const OpDef* FindPrimitive(std::string_view domain, std::string_view op) {
  const OpDef* def = Registry::Default().FindOp(op);
  if (def == nullptr || domain == kInternalDomain) return nullptr;
  return def->domain == domain || (domain.empty() && op == "Det") ? def : nullptr;
}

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

}  // namespace

Translator FindTranslator(std::string_view domain, std::string_view op) {
  if (const Expansion* expansion = FindExpansion(QualifiedName(domain, op))) {
    return [expansion](FileNode node) -> Outputs {
      COFACTOR_RETURN_IF_ERROR(UpgradeOpset(node));
      return ExpandNode(*expansion, node);
    };
  }
  return FindPrimitive(domain, op) != nullptr ? Primitive : Translator();
}

Attributes DeclaredAttributes(std::string_view domain, std::string_view op, int64_t opset) {
  Attributes declared;
  if (const Expansion* expansion = FindExpansion(QualifiedName(domain, op))) {
    declared = expansion->attributes;
  } else if (const OpDef* def = FindPrimitive(domain, op)) {
    declared = def->attributes;
    if (def->has_check) declared["check"] = 0;
  }
  for (const MovedAttribute& moved : MovedAttributes(op, opset))
    declared[moved.attribute] = moved.kind;
  if (domain.empty() && opset < 7) {
    for (const std::string& name : AttributesOfOpset6(op)) declared[name] = 0;
  }
  return declared;
}

absl::StatusOr<Tensor> AttributeAsTensor(const Attribute& attribute) {
  if (const auto* tensor = std::get_if<Tensor>(&attribute)) return *tensor;
  if (const auto* integer = std::get_if<int64_t>(&attribute)) return Tensor::Scalar(*integer);
  if (const auto* integers = std::get_if<Ints>(&attribute)) return Tensor::Vector(*integers);
  if (const auto* real = std::get_if<double>(&attribute)) return Tensor::Scalar(*real).As(kFloat32);
  if (const auto* reals = std::get_if<std::vector<double>>(&attribute))
    return Tensor::Vector(*reals).As(kFloat32);
  return Unsupported("an attribute that should hold numbers does not");
}

std::vector<std::string> SplitStrings(std::string_view joined) {
  return absl::StrSplit(joined, '\0', absl::SkipEmpty());
}

std::string QualifiedName(std::string_view domain, std::string_view op) {
  return absl::StrCat(domain, domain.empty() ? "" : "::", op);
}

std::string NearMiss(std::string_view domain, std::string_view op) {
  std::vector<std::string> known;
  for (const OpDef* def : Registry::Default().ops()) {
    if (def->domain != kInternalDomain) known.push_back(QualifiedName(def->domain, def->name));
  }
  for (const Expansion& expansion : AllExpansions()) known.push_back(expansion.op);
  std::erase_if(known, [&](const std::string& name) {
    return !absl::EndsWithIgnoreCase("::" + name, absl::StrCat("::", op));
  });
  if (known.empty()) return "";
  return std::ranges::max(known, {}, [&](const std::string& name) {
    return absl::EqualsIgnoreCase(name, QualifiedName(domain, op));
  });
}

}  // namespace cofactor
