// Forward mode has no rules of its own. The reverse pass through some nodes is linear in its
// cotangents, so its gradient by those is the tangent, and the cotangents themselves are dead code.
// Only loops, branches and MatrixExp are done directly: their reverse rules would keep a history,
// or double the order twice.
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "cofactor/autograd/passes.h"
#include "cofactor/autograd/rules/linalg_parts.h"
#include "cofactor/autograd/ties.h"
#include "cofactor/ops/control/loop_inputs.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

struct Duals {
  Values values;
  Values tangents;
};

Duals RunWithTangents(GraphBuilder& builder, const Graph& graph, Duals inputs) {
  // A value of its own for each, since one may be captured twice, or depend on another.
  for (size_t i = 0; i < inputs.values.size(); ++i) {
    if (inputs.tangents[i]) inputs.values[i] = Identity(inputs.values[i]);
  }
  const Values outputs = Inline(builder, graph, inputs.values);
  return {outputs, PushForward(outputs, inputs.values, inputs.tangents)};
}

// Which of some values have a tangent. In control flow that is a guess at first, which only grows.
class TangentSlots {
 public:
  explicit TangentSlots(size_t count) : has_(count) {}

  // Makes room for the tangents of the values from `first` on. Returns whether any is new.
  bool Admit(const Values& tangents, size_t first = 0) {
    const std::vector<bool> before = has_;
    for (size_t i = 0; i < has_.size(); ++i) has_[i] = has_[i] || tangents[first + i];
    return has_ != before;
  }

  void Pack(const Duals& duals, size_t first, Values& packed) const {
    for (size_t i = first; i < first + has_.size(); ++i) {
      if (has_[i - first])
        packed.push_back(duals.tangents[i] ? duals.tangents[i] : ZerosLike(duals.values[i]));
    }
  }

  // Takes them off the end of a list.
  Values Unpack(Values& packed) const {
    Values tangents(has_.size());
    for (size_t i = has_.size(); i-- > 0 && !packed.empty();) {
      if (!has_[i]) continue;
      tangents[i] = packed.back();
      packed.pop_back();
    }
    return tangents;
  }

 private:
  std::vector<bool> has_;
};

Values IfTangents(GraphBuilder& builder, const Node& node, const Duals& inputs) {
  TangentSlots slots(node.outputs.size());
  return builder.Settle([&](bool& revised) {
    const auto branch = [&](std::string_view name) -> Branch {
      return [&, name] {
        const Duals results = RunWithTangents(
            builder, *node.Get<Subgraph>(name),
            {CapturesOf(node, name, inputs.values), CapturesOf(node, name, inputs.tangents)});
        revised = slots.Admit(results.tangents) || revised;
        Values packed = {inputs.values[0]};  // an If needs an output
        slots.Pack(results, 0, packed);
        return packed;
      };
    };
    Values packed = If(inputs.values[0], branch("then_branch"), branch("else_branch"));
    return slots.Unpack(packed);
  });
}

// A second loop carries the values and their tangents, and stacks only tangents.
Values LoopTangents(GraphBuilder& builder, const Node& node, const Duals& inputs) {
  const LoopParts parts(node);
  const LoopInputs given(node, inputs.tangents);
  TangentSlots carried(parts.carried);
  TangentSlots sequences(parts.sequences);
  TangentSlots stacked(parts.stacked);
  carried.Admit(given.carried);
  sequences.Admit(given.sequences);
  return builder.Settle([&](bool& revised) {
    LoopInputs both(node, inputs.values);
    const TangentSlots assumed = carried;
    assumed.Pack(inputs, parts.first_input, both.carried);
    sequences.Pack(inputs, parts.first_input + parts.carried, both.sequences);
    Values packed = both.Build([&](LoopInputs step) {
      LoopInputs moved = given;
      moved.carried = assumed.Unpack(step.carried);
      moved.sequences = sequences.Unpack(step.sequences);
      const Duals results = RunWithTangents(builder, parts.body, {step.Joined(), moved.Joined()});
      const size_t first_stacked = parts.first_result + parts.carried;
      revised = carried.Admit(results.tangents, parts.first_result) || revised;
      stacked.Admit(results.tangents, first_stacked);
      Values next(results.values.data(), results.values.data() + first_stacked);
      assumed.Pack(results, parts.first_result, next);
      stacked.Pack(results, first_stacked, next);
      if (next.size() == parts.first_result) next.push_back(builder.Scalar(0, kBool));
      return next;
    });
    const Values of_stacks = stacked.Unpack(packed);
    Values tangents = assumed.Unpack(packed);
    tangents.insert(tangents.end(), of_stacks.begin(), of_stacks.end());
    return tangents;
  });
}

bool HasDirectRule(const Node& node) {
  return node.op->control != nullptr || node.op->name == "MatrixExp";
}

Values DirectTangents(GraphBuilder& builder, const Node& node, const Duals& inputs) {
  if (node.op->control == nullptr)
    return {MatrixExpDerivative(inputs.values[0], inputs.tangents[0])};
  if (const std::string_view why = WhyNotRepeatable(node); !why.empty()) {
    builder.Fail(Unsupported("cannot differentiate ", node.Describe(), ": ", why));
    return {};
  }
  return (node.op->name == "If" ? IfTangents : LoopTangents)(builder, node, inputs);
}

class ForwardPass {
 public:
  explicit ForwardPass(GraphBuilder& builder) : builder_(builder) {}

  void Add(ValueId id, Value term) {
    if (!term) return;
    Value& tangent = tangents_[id];
    tangent = tangent ? tangent + term : term;
  }

  Value TangentOf(ValueId id) const {
    const auto found = tangents_.find(id);
    return found == tangents_.end() ? Value() : found->second;
  }

  void Run(const Values& outputs, size_t first_node) {
    std::vector<size_t> run;  // of nodes without a direct rule
    for (const size_t n : FindNodesBetween(outputs, first_node)) {
      const Node node = builder_.graph().nodes[n];
      // An output that has a tangent already is one of `wrt`, and its readers need the sum.
      const bool ends_run =
          std::ranges::any_of(node.outputs, [&](ValueId id) { return tangents_.contains(id); });
      if (!HasDirectRule(node)) run.push_back(n);
      if (HasDirectRule(node) || ends_run) Transpose(std::exchange(run, {}));
      if (HasDirectRule(node)) ApplyDirectRule(node);
    }
    Transpose(run);
  }

 private:
  // The nodes on a path from a tangent to an output.
  std::vector<size_t> FindNodesBetween(const Values& outputs, size_t first_node) {
    const Graph& graph = builder_.graph();
    absl::flat_hash_set<ValueId> varies;
    for (const auto& [id, tangent] : tangents_) varies.insert(id);
    int last_node = -1;
    for (const Value output : outputs) {
      last_node = std::max(last_node, output.info().producer);
      last_reader_[output.id()] = SIZE_MAX;
    }
    std::vector<size_t> nodes;
    for (auto n = static_cast<int>(first_node); n <= last_node; ++n) {
      const Node& node = graph.nodes[n];
      if (node.op->input(0).shape_only ||
          std::ranges::none_of(node.inputs, [&](ValueId id) { return varies.contains(id); }))
        continue;
      nodes.push_back(n);
      for (const ValueId id : node.outputs) {
        if (IsDifferentiable(graph[id].type.dtype)) varies.insert(id);
      }
    }
    std::vector<size_t> needed;
    for (const size_t n : nodes | std::views::reverse) {
      const auto is_read = [&](ValueId id) {
        return varies.contains(id) && last_reader_.contains(id);
      };
      if (std::ranges::none_of(graph.nodes[n].outputs, is_read)) continue;
      needed.push_back(n);
      for (const ValueId id : graph.nodes[n].inputs) last_reader_.try_emplace(id, n);
    }
    return {needed.rbegin(), needed.rend()};
  }

  void ApplyDirectRule(const Node& node) {
    Duals inputs{builder_[node.inputs]};
    for (const ValueId id : node.inputs) inputs.tangents.push_back(TangentOf(id));
    if (std::ranges::none_of(inputs.tangents, &Value::operator bool)) return;
    const GraphBuilder::Scope scope(builder_, node.name, "tangent of " + node.Operator());
    const Values tangents = DirectTangents(builder_, node, inputs);
    for (size_t i = 0; i < tangents.size() && builder_.status().ok(); ++i) {
      // A subgraph knows less of its shapes than the graph around it.
      if (tangents[i]) Add(node.outputs[i], WithSizesOf(tangents[i], builder_[node.outputs[i]]));
    }
  }

  void Transpose(const std::vector<size_t>& run) {
    if (run.empty() || !builder_.status().ok()) return;
    Duals sources;
    Values sinks;
    absl::flat_hash_set<ValueId> seen;
    bool may_tie = false;
    for (const size_t n : run) {
      const Node& node = builder_.graph().nodes[n];
      may_tie = may_tie || MayTie(node);
      for (const ValueId id : node.inputs) {
        if (!TangentOf(id) || !seen.insert(id).second) continue;
        sources.values.push_back(builder_[id]);
        sources.tangents.push_back(TangentOf(id));
      }
      for (const ValueId id : node.outputs) {
        const auto reader = last_reader_.find(id);
        if (reader != last_reader_.end() && reader->second > run.back() &&
            IsDifferentiable(builder_[id].dtype()))
          sinks.push_back(builder_[id]);
      }
    }
    // The rules look at their cotangents to mask failed matrices, and to tell what a tie needs.
    Values cotangents;
    for (const Value sink : sinks)
      cotangents.push_back(may_tie ? ArbitraryLike(sink) : FullLike(sink, 1));
    const Values gradients = PullBack(sinks, cotangents, sources.values, run.front());
    const Values tangents =
        PullBack(gradients, sources.tangents, cotangents, FirstReader(cotangents));
    for (size_t i = 0; i < sinks.size(); ++i) Add(sinks[i].id(), tangents[i]);
  }

  GraphBuilder& builder_;
  absl::flat_hash_map<ValueId, Value> tangents_;
  absl::flat_hash_map<ValueId, size_t> last_reader_;  // among the nodes that take part
};

}  // namespace

Value WithSizesOf(Value x, Value like) {
  if (like.rank() < 0) return x;
  Values sizes = {x.builder().Vector({})};
  bool gains = x.rank() < 0;
  for (int axis = 0; axis < like.rank(); ++axis) {
    const Dim known = like.dim(axis);
    const bool is_news = (known.size || !known.name.empty()) && !known.SameAs(x.dim(axis));
    gains = gains || is_news;
    sizes.push_back(ShapeOf(is_news ? like : x, axis, axis + 1));
  }
  return gains ? Reshape(x, Concat(sizes, 0)) : x;
}

Values PushForward(const Values& outputs, const Values& wrt, const Values& tangents) {
  Values moved;
  for (size_t i = 0; i < wrt.size(); ++i) {
    if (tangents[i]) moved.push_back(wrt[i]);
  }
  Values found(outputs.size());
  if (moved.empty() || !moved[0].builder().status().ok()) return found;
  ForwardPass pass(moved[0].builder());
  for (size_t i = 0; i < wrt.size(); ++i) pass.Add(wrt[i].id(), tangents[i]);
  pass.Run(outputs, FirstReader(moved));
  for (size_t i = 0; i < outputs.size(); ++i) found[i] = pass.TangentOf(outputs[i].id());
  return found;
}

Values Jvp(const Values& outputs, const Values& wrt, const Values& tangents) {
  if (outputs.empty() || !outputs[0]) return Values(outputs.size());
  GraphBuilder& builder = outputs[0].builder();
  if (wrt.size() != tangents.size()) builder.Fail(Invalid("each value to vary needs one tangent"));
  for (size_t i = 0; i < std::min(wrt.size(), tangents.size()); ++i) {
    if (const TensorType& type = wrt[i].info().type; !MayBeEqual(tangents[i].info().type, type)) {
      builder.Fail(Invalid("a tangent is ", ToString(tangents[i].info().type),
                           ", but belongs to a value of ", ToString(type)));
    }
  }
  if (!CheckDifferentiable(builder, {&outputs, &wrt, &tangents}))
    return {outputs.size(), builder.Fail(absl::OkStatus())};
  Values found = PushForward(outputs, wrt, tangents);
  for (size_t i = 0; i < found.size(); ++i) found[i] = found[i] ? found[i] : ZerosLike(outputs[i]);
  return found;
}

Value Jvp(Value y, Value x, Value tangent) { return Jvp(Values{y}, {x}, {tangent})[0]; }

}  // namespace cofactor
