// If a loop adds L(x) to a total in each iteration, and L is linear and always the same, then it
// may as well add up x and apply L once. That takes a sum over the batch out of the loop.
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "cofactor/ops/control/any_item.h"
#include "cofactor/ops/control/laid_out.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

class SumDeferral {
 public:
  SumDeferral(GraphBuilder& builder, Node scan)
      : builder_(builder),
        scan_(std::move(scan)),
        parts_(scan_),
        body_(parts_.body),
        reads_(body_.values.size()),
        varies_(body_.values.size()),
        is_deferred_(body_.values.size()) {
    std::pair<int64_t, int64_t> largest;
    for (const GraphInput& input : std::span(body_.inputs).first(scan_.NumOwnInputs())) {
      varies_[input.value] = true;
      const Shape shape = *body_[input.value].type.shape();
      if (!shape.empty()) largest = std::max(largest, {Product(shape), shape[0]});
    }
    batch_ = largest.second;
    for (const GraphOutput& output : body_.outputs) ++reads_[output.value];
    for (const Node& node : body_.nodes) {
      for (const ValueId input : node.inputs) {
        if (input == kNoValue) continue;
        ++reads_[input];
        for (const ValueId output : node.outputs)
          varies_[output] = varies_[output] || varies_[input];
      }
      const auto hides_sum = [&](ValueId id) { return is_deferred_[id]; };
      if (SumsOverBatch(node) || std::ranges::any_of(LinearInputs(node), hides_sum))
        is_deferred_[node.outputs[0]] = true;
    }
  }

  std::vector<Value> Run() && {
    std::vector<size_t> totals;
    for (size_t i = 0; i < parts_.carried; ++i) {
      const ValueId next = body_.outputs[i].value;
      if (is_deferred_[next] && MarkAdditions(next, body_.inputs[i].value)) totals.push_back(i);
    }
    if (totals.empty()) return builder_.Add(scan_);
    const std::vector<bool> needed = FindWhatIsNeeded(totals);
    std::vector<Value> outputs = AddScanOfTerms(totals, needed);
    if (!builder_.status().ok()) return outputs;
    for (const Node& node : body_.nodes) {
      if (!node.outputs.empty() && needed[node.outputs[0]] && is_deferred_[node.outputs[0]] &&
          !summed_.contains(node.outputs[0]))
        summed_[node.outputs[0]] = AddCopy(node, LinearInputs(node))[0];
    }
    for (const size_t i : totals) outputs[i] = summed_.at(body_.outputs[i].value);
    return outputs;
  }

 private:
  // Aᵀ·B for two matrices with a row for each item.
  bool IsSumOfOuterProducts(const Node& node) const {
    const NodeView view(body_, node);
    return node.op->name == "TransposedMatMul" && view.rank(0) == 2 && view.rank(1) == 2 &&
           node.Flag("transpose_a") && !node.Flag("transpose_b") && batch_ > 1 &&
           view.shape(0)[0] == batch_ && varies_[node.inputs[0]] && varies_[node.inputs[1]];
  }

  bool SumsOverBatch(const Node& node) const {
    if (IsSumOfOuterProducts(node)) return true;
    const NodeView view(body_, node);
    if (node.op->name != "ReduceSum" || !kInexactTypes.Has(view.dtype())) return false;
    const std::vector<int> axes = *ReducedAxes(node, view.ints(1), view.rank(0));
    return varies_[node.inputs[0]] && !axes.empty() && axes[0] == 0 && view.shape(0)[0] > 1;
  }

  // Those in which the node is linear, if the others never change.
  std::vector<ValueId> LinearInputs(const Node& node) const {
    const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
      return std::ranges::count(names, node.op->name) > 0;
    };
    if (is_one_of({"Add", "Sub", "Concat"})) return node.inputs;
    const auto varies = [&](ValueId id) { return id != kNoValue && varies_[id]; };
    if (std::ranges::count_if(node.inputs, varies) != 1) return {};
    if (is_one_of({"Mul", "MatMul", "TransposedMatMul"}))
      return {*std::ranges::find_if(node.inputs, varies)};
    const bool is_linear = is_one_of({"Neg", "Div", "Identity", "Reshape", "Squeeze", "Unsqueeze",
                                      "Transpose", "Expand", "Slice", "Gather", "ReduceSum"}) ||
                           (node.op->name == "Pad" && node.inputs[2] == kNoValue);
    return is_linear && varies(node.inputs[0]) ? std::vector{node.inputs[0]}
                                               : std::vector<ValueId>();
  }

  // Whether `id` is the total plus other values, and nothing else sees the total on its way there.
  bool MarkAdditions(ValueId id, ValueId total) {
    if (reads_[id] != 1 || body_[id].type.shape() != body_[total].type.shape()) return false;
    if (id == total) return true;
    const Node* node = MadeBy(body_, id, "Add");
    if (node == nullptr) node = MadeBy(body_, id, "Sub");
    if (node == nullptr || !(MarkAdditions(node->inputs[0], total) ||
                             (node->op->name == "Add" && MarkAdditions(node->inputs[1], total))))
      return false;
    return is_deferred_[id] = true;
  }

  // The deferred values behind the totals, and the terms that those are made of.
  std::vector<bool> FindWhatIsNeeded(const std::vector<size_t>& totals) const {
    std::vector<bool> needed(body_.values.size());
    for (const size_t i : totals) needed[body_.outputs[i].value] = true;
    for (const Node& node : body_.nodes | std::views::reverse) {
      if (node.outputs.empty() || !needed[node.outputs[0]] || !is_deferred_[node.outputs[0]])
        continue;
      for (const ValueId input : LinearInputs(node)) needed[input] = true;
    }
    return needed;
  }

  // The same Scan, which carries the sum of each term in place of the totals.
  std::vector<Value> AddScanOfTerms(const std::vector<size_t>& totals, std::vector<bool> needed) {
    Graph changed = body_;
    for (const size_t i : totals) {
      const ValueId total = changed.outputs[i].value = body_.inputs[i].value;
      summed_[total] = builder_[scan_.inputs[i]];
      needed[total] = false;
    }
    GraphBuilder inner(std::move(changed));
    const GraphBuilder::Scope scope(inner, scan_);
    Node scan = scan_;
    std::vector<ValueId> terms;
    for (ValueId id = 0; id < std::ssize(needed); ++id) {
      const Node* const node = body_[id].producer < 0 ? nullptr : &body_.nodes[body_[id].producer];
      if (!needed[id] || (is_deferred_[id] && !IsSumOfOuterProducts(*node))) continue;
      const Value term = is_deferred_[id] ? MatMul(Unsqueeze(inner[node->inputs[0]], {2}),
                                                   Unsqueeze(inner[node->inputs[1]], {1}))
                                          : inner[id];
      const std::string name = absl::StrCat("sum of term ", id);
      inner.Output(name, inner.Input(name, term.info().type) + term);
      const Value zeros = Expand(builder_.Scalar(0, term.dtype()), builder_.Vector(term.shape()));
      scan.inputs.insert(scan.inputs.begin() + std::ssize(terms), zeros.id());
      terms.push_back(id);
    }
    changed = inner.graph();
    std::ranges::rotate(changed.inputs, changed.inputs.end() - std::ssize(terms));
    std::ranges::rotate(changed.outputs, changed.outputs.end() - std::ssize(terms));
    const absl::StatusOr<Graph> rebuilt = Rebuild(changed);
    if (!rebuilt.ok()) return {scan_.outputs.size(), builder_.Fail(rebuilt.status())};
    scan.attributes["body"] = std::make_shared<const Graph>(*rebuilt);
    const std::vector<Value> outputs = builder_.Add(std::move(scan));
    if (!builder_.status().ok()) return {scan_.outputs.size(), outputs[0]};
    for (size_t i = 0; i < terms.size(); ++i)
      summed_[terms[i]] = is_deferred_[terms[i]] ? Sum(outputs[i], {0}) : outputs[i];
    return {outputs.begin() + std::ssize(terms), outputs.end()};
  }

  // A node of the body, after the loop.
  std::vector<Value> AddCopy(Node node, const std::vector<ValueId>& linear) {
    for (ValueId& input : node.inputs) {
      if (input != kNoValue)
        input = (std::ranges::count(linear, input) > 0 ? summed_.at(input) : Outside(input)).id();
    }
    return builder_.Add(std::move(node));
  }

  // A value of the body that never changes.
  Value Outside(ValueId id) {
    if (outside_.contains(id)) return outside_[id];
    if (body_[id].constant.defined()) return CopyOfConstant(builder_, body_[id]);
    if (body_[id].producer < 0) {
      const auto input = std::ranges::find(body_.inputs, id, &GraphInput::value);
      return builder_[scan_.inputs[input - body_.inputs.begin()]];
    }
    const Node& node = body_.nodes[body_[id].producer];
    const std::vector<Value> outputs = AddCopy(node, {});
    for (size_t i = 0; i < outputs.size(); ++i) outside_[node.outputs[i]] = outputs[i];
    return outside_[id];
  }

  GraphBuilder& builder_;
  const Node scan_;
  const LoopParts parts_;
  const Graph& body_;
  int64_t batch_;
  std::vector<int> reads_;
  std::vector<bool> varies_;
  std::vector<bool> is_deferred_;    // whether it can be worked out after the loop, and should be
  std::map<ValueId, Value> summed_;  // over the iterations
  std::map<ValueId, Value> outside_;
};

}  // namespace

std::vector<Value> AddScanWithSumsDeferred(GraphBuilder& builder, Node scan) {
  return SumDeferral(builder, std::move(scan)).Run();
}

absl::StatusOr<Graph> WithSumsExposed(Graph body) {
  const auto may_hide_sum = [](const Node& node) {
    return node.is_derivative && node.op->name == "Einsum" && node.inputs.size() == 2;
  };
  if (std::ranges::none_of(body.nodes, may_hide_sum)) return body;
  return Rewrite(body, [&](GraphBuilder& builder, Node node) {
    if (!may_hide_sum(node)) return builder.Add(std::move(node));
    const std::vector<std::string> terms =
        absl::StrSplit(node.Get<std::string>("equation"), absl::ByAnyChar(",->"));
    if (terms.size() != 4 || !absl::ascii_isalpha(terms[0].c_str()[0]) ||
        terms[0][0] != terms[1].c_str()[0] || absl::StrContains(terms[3], terms[0][0]))
      return builder.Add(std::move(node));
    node.attributes["equation"] =
        absl::StrCat(terms[0], ",", terms[1], "->", terms[0].substr(0, 1), terms[3]);
    return std::vector{Sum(builder.Add(std::move(node))[0], {0})};
  });
}

}  // namespace cofactor
