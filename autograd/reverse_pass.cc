#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "cofactor/autograd/padded_terms.h"
#include "cofactor/autograd/passes.h"
#include "cofactor/autograd/rule.h"
#include "cofactor/autograd/ties.h"
#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

class ReversePass {
 public:
  // Goes through the nodes [begin, end).
  ReversePass(GraphBuilder& builder, const Values& wrt, size_t begin, size_t end)
      : builder_(builder), begin_(begin), end_(std::max(begin, end)) {
    for (const Value value : wrt) varying_[value.id()];
    for (size_t n = begin_; n < end_; ++n) {
      const Node& node = builder.graph().nodes[n];
      if (std::ranges::count(VaryingInputs(node), true) == 0) continue;
      may_tie_ = may_tie_ || MayTie(node);
      for (const ValueId output : node.outputs) {
        if (IsDifferentiable(builder[output].dtype())) varying_[output];
      }
    }
  }

  void Seed(Value output, Value cotangent) {
    if (varying_.contains(output.id())) seeded_.push_back(output.id());
    Accumulate(output.id(), AsSeed(cotangent), "a cotangent");
  }

  void Run() {
    if (const absl::Status complete = CheckRulesExist(); !complete.ok()) builder_.Fail(complete);
    for (size_t i = end_; i-- > begin_ && builder_.status().ok();) {
      const Node node = builder_.graph().nodes[i];  // a copy, since rules add nodes
      const GraphBuilder::Scope scope(builder_, node.name, "gradient of " + node.Operator());
      RuleContext context{
          builder_, node, builder_[node.inputs], builder_[node.outputs], {}, VaryingInputs(node),
          seeds_,   held_};
      for (const ValueId output : node.outputs) context.cotangents.push_back(Total(output));
      if (std::ranges::none_of(context.cotangents, &Value::operator bool) ||
          std::ranges::count(context.needs, true) == 0)
        continue;

      const Values terms = (*FindGradientRule(node.op->name))(context);
      const bool cuts = MayTie(node);
      if (cuts) held_.insert(held_.end(), context.outputs.begin(), context.outputs.end());
      for (size_t input = 0; input < std::min(terms.size(), node.inputs.size()); ++input) {
        if (!context.needs[input] || !terms[input]) continue;
        Accumulate(node.inputs[input], cuts ? AsSeed(terms[input]) : terms[input],
                   "a gradient from the rule of " + node.Describe());
      }
    }
  }

  Value Total(ValueId id) {
    const auto found = varying_.find(id);
    if (found == varying_.end()) return {};
    Terms& terms = found->second;
    if (const Value wide = std::exchange(terms.unsummed, {}))
      Add(terms.sum, SumToShapeOf(wide, builder_[id]));
    if (const Value joined = terms.padded.Sum()) Add(terms.sum, joined);
    return terms.sum;
  }

 private:
  // The gradient of a value so far.
  struct Terms {
    Value sum;
    Value unsummed;  // more terms, from before broadcasting is undone
    PaddedTerms padded;
  };

  Value AsSeed(Value cotangent) {
    return may_tie_ ? seeds_.emplace_back(Identity(cotangent)) : cotangent;
  }

  // `source` says where the term came from, for a message.
  void Accumulate(ValueId id, Value term, std::string_view source) {
    if (!varying_.contains(id) || !builder_.status().ok()) return;
    if (const TensorType& type = builder_[id].info().type; !MayBeEqual(term.info().type, type)) {
      builder_.Fail(Invalid(source, " is ", ToString(term.info().type),
                            ", but belongs to a value of ", ToString(type)));
    }
    Terms& terms = varying_[id];
    // What is done at a tie looks for the seeds, so those stay as they are.
    if (Postpone(terms.unsummed, term) || (!may_tie_ && terms.padded.Take(term))) return;
    Add(terms.sum, term);
  }

  static void Add(Value& sum, Value term) { sum = sum ? sum + term : term; }

  // A value that each step of a filter shares with the whole batch is summed over it only once.
  bool Postpone(Value& unsummed, Value term) {
    const int producer = term.info().producer;
    if (producer < 0 || builder_.graph().nodes[producer].op->name != "SumToShape") return false;
    const Value wide = builder_[builder_.graph().nodes[producer].inputs[0]];
    if (wide.rank() < 0 ||
        (unsummed && !SameDims(*unsummed.info().type.dims, *wide.info().type.dims)))
      return false;
    Add(unsummed, wide);
    return true;
  }

  std::vector<bool> VaryingInputs(const Node& node) const {
    std::vector<bool> varying(node.inputs.size());
    for (size_t i = 0; i < varying.size(); ++i)
      varying[i] = varying_.contains(node.inputs[i]) && !node.op->input(i).shape_only;
    return varying;
  }

  absl::Status CheckRulesExist() const {
    absl::flat_hash_set<ValueId> reached(seeded_.begin(), seeded_.end());
    std::map<std::string, std::string> missing;  // an example for each operator
    for (size_t n = end_; n-- > begin_;) {
      const Node& node = builder_.graph().nodes[n];
      if (std::ranges::none_of(node.outputs, [&](ValueId id) { return reached.contains(id); }))
        continue;
      const std::vector<bool> varying = VaryingInputs(node);
      for (size_t i = 0; i < varying.size(); ++i) {
        if (!varying[i]) continue;
        reached.insert(node.inputs[i]);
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
  size_t begin_;
  size_t end_;
  absl::flat_hash_map<ValueId, Terms> varying_;  // the values that depend smoothly on one of `wrt`
  bool may_tie_ = false;
  std::vector<ValueId> seeded_;
  Values seeds_;
  Values held_;
};

}  // namespace

bool CheckDifferentiable(GraphBuilder& builder, std::initializer_list<const Values*> lists) {
  for (const Values* values : lists) {
    for (const Value value : *values) {
      if (!value || &value.builder() != &builder) {
        builder.Fail(Invalid("a gradient was asked of a value that is not in its graph"));
      } else if (!IsDifferentiable(value.dtype())) {
        builder.Fail(Invalid("\"", value.info().name, "\" is ", ToString(value.info().type),
                             ", which has no gradient"));
      }
    }
  }
  return builder.status().ok();
}

size_t FirstReader(const Values& values) {
  int producer = INT32_MAX - 1;
  for (const Value value : values) producer = std::min(producer, value.info().producer);
  return producer + 1;
}

Value ArbitraryLike(Value x) {
  const Value positions = Reshape(Iota(ElementCount(x)), ShapeOf(x));
  const Value cycle =
      Cast(Mod(positions, ScalarLike(positions, 1009)), ComputedTypeOf(RealTypeOf(x.dtype())));
  const auto part = [&](double phase) { return 2 + Sin(Pow(cycle + phase, 2)); };
  const double own = 1 + x.id() % 1009 * 0.37;
  return Cast(kComplexTypes.Has(x.dtype()) ? Complex(part(own), part(own + 0.6)) : part(own),
              x.dtype());
}

Values PullBack(const Values& outputs, const Values& cotangents, const Values& wrt,
                size_t first_node) {
  if (wrt.empty()) return {};
  int last_node = -1;
  for (const Value output : outputs) last_node = std::max(last_node, output.info().producer);
  GraphBuilder& builder = wrt[0].builder();
  const size_t first_new_node = builder.graph().nodes.size();
  ReversePass pass(builder, wrt, first_node, last_node + 1);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] && cotangents[i]) pass.Seed(outputs[i], cotangents[i]);
  }
  pass.Run();
  Values gradients;
  gradients.reserve(wrt.size());
  for (const Value value : wrt) gradients.push_back(pass.Total(value.id()));
  builder.MarkDerivatives(cotangents, first_new_node);
  return gradients;
}

Values Vjp(const Values& outputs, const Values& cotangents, const Values& wrt) {
  if (wrt.empty() || !wrt[0]) return Values(wrt.size());
  GraphBuilder& builder = wrt[0].builder();
  if (outputs.size() != cotangents.size()) builder.Fail(Invalid("each output needs one cotangent"));
  if (!CheckDifferentiable(builder, {&outputs, &cotangents, &wrt}))
    return {wrt.size(), builder.Fail(absl::OkStatus())};
  Values gradients = PullBack(outputs, cotangents, wrt, FirstReader(wrt));
  for (size_t i = 0; i < wrt.size(); ++i)
    gradients[i] = gradients[i] ? gradients[i] : ZerosLike(wrt[i]);
  return gradients;
}

std::vector<Value> Grad(Value loss, const std::vector<Value>& wrt) {
  return Vjp({loss}, {FullLike(loss, 1)}, wrt);
}

Value Grad(Value loss, Value wrt) { return Grad(loss, std::vector{wrt})[0]; }

}  // namespace cofactor
