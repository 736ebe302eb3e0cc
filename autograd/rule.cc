#include "cofactor/autograd/rule.h"

#include "absl/base/no_destructor.h"
#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/control/any_rank.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/registry.h"
#include "cofactor/runtime/mutex.h"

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
    AddCustomGradientRules(table);
  }

  Mutex mutex;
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
    const auto is_ranked = [](Value x) { return !x || x.rank() >= 0; };
    if (std::ranges::all_of(c.inputs, is_ranked)) return rule(c);
    return ForAnyRank(c.inputs, [&](const Gradients& inputs) {
      if (!std::ranges::all_of(inputs, is_ranked))
        return c.Refuse("the rank of an input is unknown; give the model's inputs shapes");
      RuleContext ranked = c;
      ranked.inputs = inputs;
      ranked.outputs = c.builder.Apply(c.node.op->name, inputs, c.node.attributes, c.node.check);
      if (!c.builder.status().ok()) return Gradients();
      for (size_t i = 0; i < c.outputs.size(); ++i) {
        if (c.cotangents[i])
          ranked.cotangents[i] = Reshape(c.cotangents[i], ShapeOf(ranked.outputs[i]));
      }
      // Every branch must give every result.
      Gradients terms = rule(ranked);
      terms.resize(inputs.size());
      for (size_t i = 0; i < terms.size(); ++i) {
        if (!c.needs[i]) terms[i] = c.builder.Scalar(0, kBool);
        if (!terms[i]) terms[i] = ZerosLike(inputs[i]);
      }
      return terms;
    });
  };
}

}  // namespace cofactor
