#include "cofactor/ops/control/tidy.h"

#include <numeric>

#include "cofactor/ops/control/any_item.h"
#include "cofactor/ops/control/loop_values.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

class LoopTidier {
 public:
  using Values = std::vector<Value>;

  LoopTidier(GraphBuilder& builder, const Node& loop, TidyFor purpose)
      : builder_(builder),
        loop_(loop),
        parts_(loop),
        body_(parts_.body),
        inputs_(loop, builder[loop.inputs]),
        values_(builder, loop),
        purpose_(purpose) {}

  Values Run() && {
    const std::vector<bool> used = body_.UsedValues();
    for (const Node& node : body_.nodes) {
      if (!IsLive(node, used) || node.outputs.empty()) continue;
      if (IsWorthHoisting(node)) {
        for (const ValueId id : node.outputs) hoisted_[id] = values_.Invariant(id);
      }
      if (ReadsRow(node)) reads_.push_back(&node);
    }
    FindBuffers();
    if (!reads_.empty() || (!parts_.is_scan && parts_.stacked + writes_.size() > 0)) {
      Value count = values_.Count();
      if (!count && !reads_.empty() && purpose_ == TidyFor::kGradient)
        count = CountByRunning(inputs_, parts_);
      count ? void(iterations_ = Iota(count)) : reads_.clear();
    }
    if (hoisted_.empty() && writes_.empty() && !iterations_) return builder_.Add(loop_);
    const Value fits = SlicesFit();
    if (!fits) return BuildTidied();
    return If(fits, [&] { return BuildTidied(); }, [&] { return BuildWithSlicesKept(); });
  }

 private:
  // A view or a broadcast costs nothing where it is, and integers may decide shapes there.
  bool IsWorthHoisting(const Node& node) const {
    return values_.IsInvariant(node.outputs[0]) && !node.op->aliases_input &&
           node.op->name != "Expand" && node.op->name != "Transpose" &&
           kInexactTypes.Has(body_[node.outputs[0]].type.dtype);
  }

  // None unless it is known, and the only one.
  std::optional<int> AxisOf(const Node& read) const {
    const NodeView view(body_, read);
    if (!view.input(0).type.dims) return {};
    if (read.op->name == "GatherND")
      return read.Int("batch_dims") == 0 ? std::optional(0) : std::nullopt;
    if (read.op->name != "Slice") return view.axis();
    if ((view.has(3) && !view.input(3).constant.defined()) ||
        (view.has(4) && (!view.input(4).constant.defined() || view.ints(4) != Shape{1})))
      return {};
    return *NormalizeAxis(view.has(3) ? view.ints(3)[0] : 0, view.rank(0));
  }

  bool ReadsRow(const Node& node) const {
    const std::string& op = node.op->name;
    if ((op != "Gather" && op != "GatherND" && op != "Slice") ||
        !values_.IsInvariant(node.inputs[0]))
      return false;
    const int64_t step = values_.StepOf(node.inputs[1]);
    return step != 0 && (op != "Slice" || values_.StepOf(node.inputs[2]) == step) && AxisOf(node);
  }

  // Carried values that one scatter writes, and that nothing reads.
  void FindBuffers() {
    std::vector<int> reads(body_.values.size());
    for (const GraphOutput& output : body_.outputs) ++reads[output.value];
    for (const Node& node : body_.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] != kNoValue && !node.op->input(i).shape_only) ++reads[node.inputs[i]];
      }
    }
    const auto has_fixed_shape = [&](ValueId id) {
      const std::optional<Dims>& dims = body_[id].type.dims;
      return dims && SameDims(*dims, *dims);
    };
    for (size_t i = 0; i < parts_.carried; ++i) {
      ValueId next = body_.outputs[parts_.first_result + i].value;
      while (reads[next] == 1 && MadeBy(body_, next, "Identity") != nullptr)
        next = body_.nodes[body_[next].producer].inputs[0];
      const Node* write = MadeBy(body_, next, "ScatterND");
      if (write == nullptr) write = MadeBy(body_, next, "ScatterElements");
      const ValueId buffer = body_.inputs[parts_.first_input + i].value;
      if (write == nullptr || write->inputs[0] != buffer || reads[buffer] != 1 ||
          reads[next] != 1 || !has_fixed_shape(write->inputs[1]) ||
          !has_fixed_shape(write->inputs[2]))
        continue;
      const Node* const spread = MadeBy(body_, BehindAliases(body_, write->inputs[1]), "Expand");
      const ValueId index = spread != nullptr ? spread->inputs[0] : write->inputs[1];
      if (purpose_ == TidyFor::kGradient || values_.StepOf(index) != 0) writes_[i] = write;
    }
  }

  Value AllOf(ValueId counter) { return values_.AllOf(counter, iterations_); }
  Value WidthOf(const Node& slice) { return Max(AllOf(slice.inputs[2]) - AllOf(slice.inputs[1])); }

  // Whether each Slice stays within its tensor, so that its rows have one size, and those overlap
  // only a few times. Empty if there are none.
  Value SlicesFit() {
    constexpr int kMaxOverlap = 16;
    Value fits;
    for (const Node* read : reads_) {
      if (read->op->name != "Slice") continue;
      const Value starts = AllOf(read->inputs[1]);
      const Value ends = AllOf(read->inputs[2]);
      const Value width = WidthOf(*read);
      const Value size =
          Reshape(SizeAlong(values_.Invariant(read->inputs[0]), *AxisOf(*read)), Shape());
      const Value count = Reshape(ShapeOf(iterations_), Shape());
      for (const Value holds :
           {Greater(width, 0), Equal(Min(ends - starts), width), Greater(Min(starts), -1),
            Less(Max(ends), size + 1), Less(count * width, kMaxOverlap * size + 1)})
        fits = fits ? And(fits, holds) : holds;
    }
    return fits;
  }

  // What a node reads in all iterations, along a new first axis.
  Value RowsOf(const Node& read) {
    const GraphBuilder::Scope scope(builder_, read);
    const Value source = values_.Invariant(read.inputs[0]);
    const Value starts = AllOf(read.inputs[1]);
    const int axis = *AxisOf(read);
    if (read.op->name == "Slice")
      return MoveAxis(Gather(source, Unsqueeze(starts, {1}) + Iota(WidthOf(read)), axis), axis, 0);
    Ints ones(body_[read.inputs[1]].type.dims->size());
    std::iota(ones.begin(), ones.end(), 1);
    return MoveAxis(Apply(read.op->name, {source, Unsqueeze(starts, ones)}, read.attributes), axis,
                    0);
  }

  Value WriteAll(const Node& write, Value buffer, Value indices, Value updates) const {
    const GraphBuilder::Scope scope(builder_, write);
    if (write.op->name == "ScatterElements") {
      const int axis = *NormalizeAxis(write.Int("axis"), updates.rank() - 1);
      for (Value* stack : {&indices, &updates}) {
        const Value x = MoveAxis(*stack, 0, axis);
        const Value length = ElementCount(x, axis, axis + 2);
        *stack = Reshape(x, Concat({ShapeOf(x, 0, axis), length, ShapeOf(x, axis + 2)}, 0));
      }
    }
    return Apply(write.op->name, {buffer, indices, updates}, write.attributes);
  }

  // The results of one iteration: those of the body but the buffers, and then what is written.
  Values Iterate(LoopInputs step) const {
    std::map<ValueId, Value> given = hoisted_;
    for (const Node* read : reads_ | std::views::reverse) {
      given[read->outputs[0]] = step.sequences.back();
      step.sequences.pop_back();
    }
    const bool was_loop = !parts_.is_scan && step.control.empty();
    if (was_loop) step.control = {std::exchange(step.sequences, {})[0], builder_.Scalar(1, kBool)};
    for (const auto& [i, write] : writes_)
      step.carried.insert(step.carried.begin() + static_cast<int64_t>(i), inputs_.carried[i]);
    std::map<size_t, Values> written;
    Values results = Inline(builder_, body_, step.Joined(), [&](GraphBuilder&, Node node) {
      for (const auto& [i, write] : writes_) {
        if (node.outputs != write->outputs) continue;
        written[i] = {builder_[node.inputs[1]], builder_[node.inputs[2]]};
        return Values{builder_[node.inputs[0]]};
      }
      if (node.outputs.empty() || !given.contains(node.outputs[0]))
        return builder_.Add(std::move(node));
      Values outputs;
      for (const ValueId id : node.outputs) outputs.push_back(given.at(id));
      return outputs;
    });
    for (const auto& [i, write] : writes_ | std::views::reverse)
      results.erase(results.begin() + static_cast<int64_t>(parts_.first_result + i));
    for (const auto& [i, both] : written) results.insert(results.end(), both.begin(), both.end());
    if (was_loop) results.erase(results.begin());
    return results;
  }

  Values BuildTidied() {
    LoopInputs tidied = inputs_;
    if (iterations_ && !parts_.is_scan) {
      tidied.control.clear();
      tidied.sequences = {iterations_};
    }
    for (const Node* read : reads_) tidied.sequences.push_back(RowsOf(*read));
    for (const auto& [i, write] : writes_ | std::views::reverse)
      tidied.carried.erase(tidied.carried.begin() + static_cast<int64_t>(i));
    Values outputs = tidied.Build(std::bind_front(&LoopTidier::Iterate, this));
    if (!builder_.status().ok()) return {loop_.outputs.size(), builder_.Fail(absl::OkStatus())};
    const Values written(outputs.end() - 2 * std::ssize(writes_), outputs.end());
    outputs.resize(outputs.size() - written.size());
    for (auto next = written.begin(); const auto& [i, write] : writes_) {
      outputs.insert(outputs.begin() + static_cast<int64_t>(i),
                     WriteAll(*write, inputs_.carried[i], next[0], next[1]));
      next += 2;
    }
    return outputs;
  }

  // A start that has passed through a maximum is no counter, so this is not taken up again.
  Values BuildWithSlicesKept() const {
    return inputs_.Build([&](const LoopInputs& step) {
      return Inline(builder_, body_, step.Joined(), [&](GraphBuilder&, Node node) {
        if (node.op->name == "Slice" && !builder_[node.inputs[1]].info().constant.defined())
          node.inputs[1] = Maximum(builder_[node.inputs[1]], builder_[node.inputs[1]]).id();
        return builder_.Add(std::move(node));
      });
    });
  }

  GraphBuilder& builder_;
  const Node& loop_;
  const LoopParts parts_;
  const Graph& body_;
  const LoopInputs inputs_;
  LoopValues values_;
  TidyFor purpose_;
  std::map<ValueId, Value> hoisted_;
  std::vector<const Node*> reads_;
  std::map<size_t, const Node*> writes_;  // by the position of the buffer among the carried values
  Value iterations_;                      // 0, 1, 2, ..., if the loop is to become a Scan over them
};

}  // namespace

absl::StatusOr<Graph> WithTidyLoops(Graph graph, TidyFor purpose) {
  // A custom gradient must stay in one piece with the function that it belongs to.
  const auto is_loop = [&](const Node& node) {
    return (node.op->name == "Loop" || node.op->name == "Scan") &&
           (purpose == TidyFor::kRunning || !node.Contains({"CustomGradient"}));
  };
  if (std::ranges::none_of(graph.nodes, [](const Node& n) { return n.Contains({"Loop", "Scan"}); }))
    return graph;
  return TransformWithSubgraphs(std::move(graph), [&](Graph own) -> absl::StatusOr<Graph> {
    if (std::ranges::none_of(own.nodes, is_loop)) return own;
    return Rewrite(own, [&](GraphBuilder& builder, Node node) {
      return is_loop(node) ? LoopTidier(builder, node, purpose).Run()
                           : builder.Add(std::move(node));
    });
  });
}

}  // namespace cofactor
