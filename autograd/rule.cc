#include "cofactor/autograd/rule.h"

#include "absl/base/no_destructor.h"
#include "cofactor/autograd/rules/rules.h"
#include "cofactor/runtime/registry.h"

namespace cofactor {
namespace {

struct SharedRules {
  SharedRules() {
    AddControlRules(table);
    AddDecompositionRules(table);
    AddElementwiseRules(table);
    AddIndexRules(table);
    AddLinalgRules(table);
    AddMatMulRules(table);
    AddNnRules(table);
    AddReduceRules(table);
    AddShapeRules(table);
    AddSignalRules(table);
    table["StopGradient"] = [](const RuleContext&) { return Gradients(); };
  }

  std::mutex mutex;
  RuleTable table;
};

SharedRules& Rules() {
  static absl::NoDestructor<SharedRules> rules;
  return *rules;
}

}  // namespace

std::vector<Value> RuleContext::Refuse(std::string_view why) const {
  builder.Fail(Unsupported("cannot differentiate ", node.Describe(), ": ", why));
  return {};
}

absl::Status AddGradientRule(std::string_view op, GradientRule rule) {
  if (Registry::Default().FindOp(op) == nullptr)
    return Invalid("there is no operator \"", op, "\"");
  if (!rule) return Invalid("the gradient rule for ", op, " is empty");
  const std::scoped_lock lock(Rules().mutex);
  if (!Rules().table.emplace(op, std::move(rule)).second)
    return Invalid(op, " has a gradient rule already");
  return absl::OkStatus();
}

const GradientRule* FindGradientRule(std::string_view op) {
  const std::scoped_lock lock(Rules().mutex);
  const auto found = Rules().table.find(op);
  return found == Rules().table.end() ? nullptr : &found->second;
}

GradientRule WithKnownRanks(GradientRule rule) {
  return [rule = std::move(rule)](const RuleContext& c) {
    const bool known =
        std::ranges::all_of(c.inputs, [](Value input) { return !input || input.rank() >= 0; });
    return known ? rule(c)
                 : c.Refuse("the rank of an input is unknown; give the model's inputs shapes");
  };
}

}  // namespace cofactor
