#include "absl/strings/str_join.h"
#include "cofactor/autograd/gradient.h"
#include "cofactor/autograd/rule.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

class ReversePass {
 public:
  ReversePass(GraphBuilder& builder, const std::vector<Value>& wrt)
      : builder_(builder),
        num_nodes_(builder.graph().nodes.size()),
        varies_(builder.graph().values.size()),
        gradients_(varies_.size()),
        unsummed_(varies_.size()) {
    for (const Value value : wrt) varies_[value.id()] = true;
    for (const Node& node : builder.graph().nodes) {
      if (std::ranges::count(VaryingInputs(node), true) == 0) continue;
      for (const ValueId output : node.outputs) {
        if (IsDifferentiable(builder[output].dtype())) varies_[output] = true;
      }
    }
  }

  // `source` says where the term came from, for a message.
  void Accumulate(ValueId id, Value term, std::string_view source) {
    if (!term || !varies_[id] || !builder_.status().ok()) return;
    if (const TensorType& type = builder_[id].info().type; !MayBeEqual(term.info().type, type)) {
      builder_.Fail(Invalid(source, " is ", ToString(term.info().type),
                            ", but belongs to a value of ", ToString(type)));
    }
    if (!Postpone(id, term)) Add(gradients_[id], term);
  }

  void Run() {
    if (const absl::Status complete = CheckRulesExist(); !complete.ok()) builder_.Fail(complete);
    for (size_t i = num_nodes_; i-- > 0 && builder_.status().ok();) {
      const Node node = builder_.graph().nodes[i];  // a copy, since rules add nodes
      const GraphBuilder::Scope scope(builder_, node.name, "gradient of " + node.Operator());
      RuleContext context{
          builder_, node, builder_[node.inputs], builder_[node.outputs], {}, VaryingInputs(node)};
      for (const ValueId output : node.outputs) context.cotangents.push_back(Total(output));
      if (std::ranges::none_of(context.cotangents, &Value::operator bool) ||
          std::ranges::count(context.needs, true) == 0)
        continue;

      const std::vector<Value> terms = (*FindGradientRule(node.op->name))(context);
      for (size_t input = 0; input < std::min(terms.size(), node.inputs.size()); ++input) {
        if (context.needs[input])
          Accumulate(node.inputs[input], terms[input],
                     "a gradient from the rule of " + node.Describe());
      }
    }
  }

  Value GradientOf(Value value) {
    const Value total = Total(value.id());
    return total ? total : ZerosLike(value);
  }

 private:
  static void Add(Value& sum, Value term) { sum = sum ? sum + term : term; }

  // A value that each step of a filter shares with the whole batch is summed over it only once.
  bool Postpone(ValueId id, Value term) {
    const int producer = term.info().producer;
    if (producer < 0 || builder_.graph().nodes[producer].op->name != "SumToShape") return false;
    const Value wide = builder_[builder_.graph().nodes[producer].inputs[0]];
    if (wide.rank() < 0 ||
        (unsummed_[id] && !SameDims(*unsummed_[id].info().type.dims, *wide.info().type.dims)))
      return false;
    Add(unsummed_[id], wide);
    return true;
  }

  Value Total(ValueId id) {
    if (const Value wide = std::exchange(unsummed_[id], {}))
      Add(gradients_[id], SumToShapeOf(wide, builder_[id]));
    return gradients_[id];
  }

  std::vector<bool> VaryingInputs(const Node& node) const {
    std::vector<bool> varying(node.inputs.size());
    for (size_t i = 0; i < varying.size(); ++i) {
      varying[i] =
          node.inputs[i] != kNoValue && varies_[node.inputs[i]] && !node.op->input(i).shape_only;
    }
    return varying;
  }

  absl::Status CheckRulesExist() const {
    std::vector<bool> reached(varies_.size());
    for (size_t id = 0; id < reached.size(); ++id) reached[id] = gradients_[id] || unsummed_[id];
    std::map<std::string, std::string> missing;  // an example for each operator
    for (size_t n = num_nodes_; n-- > 0;) {
      const Node& node = builder_.graph().nodes[n];
      if (std::ranges::none_of(node.outputs, [&](ValueId id) { return reached[id]; })) continue;
      const std::vector<bool> varying = VaryingInputs(node);
      for (size_t i = 0; i < varying.size(); ++i) {
        if (!varying[i]) continue;
        reached[node.inputs[i]] = true;
        if (FindGradientRule(node.op->name) == nullptr) missing[node.op->name] = node.Describe();
      }
    }
    if (missing.empty()) return absl::OkStatus();
    return Unsupported("there is no gradient rule for ",
                       absl::StrJoin(missing, ", ", [](std::string* out, const auto& entry) {
                         *out += entry.second;
                       }));
  }

  GraphBuilder& builder_;
  size_t num_nodes_;
  std::vector<bool> varies_;  // whether a value depends smoothly on one of `wrt`
  std::vector<Value> gradients_;
  std::vector<Value> unsummed_;  // more terms of those, from before broadcasting is undone
};

absl::Status CheckArguments(const GraphBuilder& builder, const std::vector<Value>& values) {
  for (const Value value : values) {
    if (!value || &value.builder() != &builder)
      return Invalid("a gradient was asked of a value that is not in its graph");
    if (!IsDifferentiable(value.dtype())) {
      return Invalid("\"", value.info().name, "\" is ", ToString(value.info().type),
                     ", which has no gradient");
    }
  }
  return builder.status();
}

}  // namespace

std::vector<Value> Vjp(const std::vector<Value>& outputs, const std::vector<Value>& cotangents,
                       const std::vector<Value>& wrt) {
  if (wrt.empty() || !wrt[0]) return std::vector<Value>(wrt.size());
  GraphBuilder& builder = wrt[0].builder();
  absl::Status valid = outputs.size() == cotangents.size()
                           ? absl::OkStatus()
                           : Invalid("each output needs one cotangent");
  for (const auto* values : {&outputs, &cotangents, &wrt})
    valid.Update(CheckArguments(builder, *values));
  if (!valid.ok()) return {wrt.size(), builder.Fail(valid)};

  ReversePass pass(builder, wrt);
  for (size_t i = 0; i < outputs.size(); ++i)
    pass.Accumulate(outputs[i].id(), cotangents[i], "a cotangent");
  pass.Run();
  std::vector<Value> gradients;
  gradients.reserve(wrt.size());
  for (const Value value : wrt) gradients.push_back(pass.GradientOf(value));
  return gradients;
}

std::vector<Value> Grad(Value loss, const std::vector<Value>& wrt) {
  return Vjp({loss}, {Expand(ScalarLike(loss, 1), ShapeOf(loss))}, wrt);
}

Value Grad(Value loss, Value wrt) { return Grad(loss, std::vector{wrt})[0]; }

}  // namespace cofactor
