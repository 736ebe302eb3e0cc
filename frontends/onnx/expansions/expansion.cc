#include "cofactor/frontends/onnx/expansions/expansion.h"

#include <numeric>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cofactor/ops/control/any_rank.h"

namespace cofactor {
namespace {

// "2", "at least 2" or "2 to 4"
std::string InWords(Bounds bounds) {
  if (bounds.most == kUnlimited) return absl::StrCat("at least ", bounds.least);
  if (bounds.most == bounds.least) return absl::StrCat(bounds.least);
  return absl::StrCat(bounds.least, " to ", bounds.most);
}

absl::Status CheckInputs(const Expansion& expansion, const std::vector<Value>& inputs) {
  const auto [least, most] = expansion.inputs;
  if (std::ssize(inputs) < least || std::ssize(inputs) > most)
    return Invalid("it has ", inputs.size(), " inputs, but takes ", InWords(expansion.inputs));
  for (int64_t i = 0; i < (most == kUnlimited ? std::ssize(inputs) : least); ++i) {
    if (!inputs[i]) return Invalid("input ", i, " is missing");
  }
  if (inputs.empty()) return absl::OkStatus();
  const ValueInfo& first = inputs[0].info();
  const auto refuse = [&](const auto&... why) {
    return Invalid("\"", first.name, "\" is ", ToString(first.type), ", but ", why...);
  };
  if (!expansion.types.Has(first.type.dtype))
    return refuse("its type must be one of ", expansion.types.ToString());
  if (!expansion.rank) return absl::OkStatus();
  const int rank = inputs[0].rank();
  if (rank < 0) return refuse("its rank must be known: give the model's inputs shapes");
  if (rank < expansion.rank->least || rank > expansion.rank->most)
    return refuse("its rank must be ", InWords(*expansion.rank));
  return absl::OkStatus();
}

absl::StatusOr<Attributes> CompleteAttributes(const Expansion& expansion, Attributes given) {
  for (const auto& [name, value] : given)
    COFACTOR_RETURN_IF_ERROR(CheckAttribute(expansion.attributes, name, value));
  for (const std::string& name : expansion.required_attributes) {
    if (!given.contains(name)) return Invalid("the attribute \"", name, "\" is missing");
  }
  for (const auto& [name, value] : expansion.attributes) {
    const auto* choices = std::get_if<std::string>(&value);
    given.emplace(name, choices != nullptr ? choices->substr(0, choices->find('|')) : value);
  }
  return given;
}

absl::StatusOr<std::vector<Value>> Expand(const Expansion& expansion, const FileNode& node,
                                          const std::vector<Value>& inputs) {
  COFACTOR_RETURN_IF_ERROR(CheckInputs(expansion, inputs));
  Call call{node, inputs};
  COFACTOR_ASSIGN_OR_RETURN(call.attributes, CompleteAttributes(expansion, node.attributes));
  const DType narrow = call[0].dtype();
  if (!kHalfTypes.Has(narrow) || expansion.types.Has(kBool)) return expansion.expand(call).outputs;

  for (Value& input : call.inputs) {
    if (kHalfTypes.Has(input.dtype())) input = Cast(input, kFloat32);
  }
  COFACTOR_ASSIGN_OR_RETURN(std::vector<Value> outputs, expansion.expand(call).outputs);
  if (outputs[0].dtype() == kFloat32) outputs[0] = Cast(outputs[0], narrow);
  return outputs;
}

}  // namespace

const Expansions& AllExpansions() {
  static const absl::NoDestructor<Expansions> all([] {
    Expansions joined;
    for (const auto family :
         {ActivationExpansions, ArithmeticExpansions, AttentionExpansions, ConvolutionExpansions,
          IndexExpansions, MachineLearningExpansions, NormalizationExpansions, RandomExpansions,
          RecurrentExpansions, ReduceExpansions, SamplingExpansions, ShapeExpansions,
          SignalExpansions, TrainingExpansions, VendorExpansions}) {
      std::ranges::move(family(), std::back_inserter(joined));
    }
    std::ranges::sort(joined, {}, &Expansion::op);
    return joined;
  }());
  return *all;
}

const Expansion* FindExpansion(std::string_view qualified_name) {
  const auto found = std::ranges::equal_range(AllExpansions(), qualified_name, {}, &Expansion::op);
  return found.empty() ? nullptr : &found.front();
}

absl::Status CheckAttribute(const Attributes& declared, const std::string& name,
                            const Attribute& value) {
  const auto found = declared.find(name);
  if (found == declared.end()) return Unsupported("the attribute \"", name, "\" is not supported");
  if (found->second.index() != value.index())
    return Invalid("the attribute \"", name, "\" is of the wrong kind");
  const auto* text = std::get_if<std::string>(&found->second);
  if (text == nullptr) return absl::OkStatus();
  const std::vector<std::string> choices = absl::StrSplit(*text, '|');
  const auto& chosen = std::get<std::string>(value);
  if (choices.size() == 1 || std::ranges::count(choices, chosen) > 0) return absl::OkStatus();
  return Unsupported("the ", name, " \"", chosen, "\" is not supported, only ",
                     absl::StrJoin(choices, ", "));
}

std::vector<Value> ExpandNode(const Expansion& expansion, const FileNode& node) {
  return ForAnyRank(node.inputs, [&](const std::vector<Value>& inputs) {
    const auto outputs =
        Annotate(Expand(expansion, node, inputs), absl::StrCat(node.op, " \"", node.name, "\""));
    return outputs.ok() ? *outputs : std::vector{node.builder.Fail(outputs.status())};
  });
}

absl::StatusOr<int> AxisOf(Value x, int64_t axis) {
  if (x.rank() >= 0) return NormalizeAxis(axis, x.rank());
  return Invalid("the rank of \"", x.info().name,
                 "\" must be known: give the model's inputs shapes");
}

Ints AxisRange(int64_t begin, int64_t end) {
  Ints axes(std::max<int64_t>(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Value WithTrailingAxes(Value x, int64_t count) { return Unsqueeze(x, AxisRange(-count, 0)); }

std::optional<Shape> ConstantInts(Value list) {
  return list.info().elements ? KnownShape(*list.info().elements) : std::nullopt;
}

}  // namespace cofactor
