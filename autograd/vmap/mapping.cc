#include "cofactor/autograd/vmap/mapping.h"

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "cofactor/ops/control/control.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor::vmap {
namespace {

// A node that no rule can batch is put off, and done by a Scan over the items. A value whose shape
// depends on the item, a ragged one, cannot leave that Scan, so the nodes that read it go in as
// well.
class Mapper {
 public:
  Mapper(const Batch& batch, const Graph& graph, size_t common_values)
      : batch_(batch),
        builder_(batch.size.builder()),
        graph_(graph),
        common_values_(common_values),
        used_(graph.UsedValues()) {}

  void Bind(ValueId id, Mapped value) { mapped_[id] = value; }

  MappedValues Run(size_t first_node) {
    FindReaders(first_node);
    for (size_t n = first_node; n < graph_.nodes.size() && builder_.status().ok(); ++n) {
      if (!IsLive(graph_.nodes[n], used_)) continue;
      const GraphBuilder::Scope scope(builder_, graph_.nodes[n]);
      Visit(graph_.nodes[n]);
      if (!put_off_.empty() && last_ragged_reader_ <= n) RunItemByItem(n);
    }
    for (const GraphOutput& output : graph_.outputs) {
      if (const auto source = ragged_.find(output.value); source != ragged_.end()) {
        builder_.Fail(Invalid("cannot batch ", source->second->Describe(),
                              ": the shape of its result would differ between items"));
      }
    }
    MappedValues outputs;
    for (const GraphOutput& output : graph_.outputs) {
      outputs.push_back(builder_.status().ok() ? Find(output.value)
                                               : Mapped{builder_.Fail(absl::OkStatus())});
    }
    return outputs;
  }

 private:
  void FindReaders(size_t first_node) {
    for (size_t n = first_node; n < graph_.nodes.size(); ++n) {
      const Node& node = graph_.nodes[n];
      if (!IsLive(node, used_)) continue;
      for (const ValueId id : node.inputs) last_reader_[id] = n;
      // A custom gradient is later built on these two, which must then have the batch.
      if (node.op->name == "CustomGradient")
        always_batched_.insert({node.inputs[0], node.inputs[1]});
    }
    for (const GraphOutput& output : graph_.outputs) last_reader_[output.value] = SIZE_MAX;
  }

  Mapped Find(ValueId id) {
    if (id == kNoValue) return {};
    const auto [entry, is_new] = mapped_.try_emplace(id);
    if (is_new) {
      entry->second.value = static_cast<size_t>(id) < common_values_
                                ? builder_[id]
                                : CopyOfConstant(builder_, graph_[id]);
    }
    return entry->second;
  }

  void Keep(ValueId id, Mapped value) {
    if (!value.value) return;
    if (always_batched_.contains(id)) value = {batch_.Of(value), true};
    builder_.Name(value.value, graph_[id].name);
    mapped_[id] = value;
  }

  void Visit(const Node& node) {
    if (std::ranges::any_of(node.inputs, [&](ValueId id) { return pending_.contains(id); }))
      return PutOff(node, node.op->control != nullptr);
    Context context{batch_, {graph_, node}};
    for (const ValueId id : node.inputs) context.inputs.push_back(Find(id));
    for (const ValueId id : node.outputs) context.used.push_back(used_[id]);
    MappedValues outputs;
    if (std::ranges::none_of(context.inputs, &Mapped::is_batched) && !node.Contains({"Draw"})) {
      outputs = context.Apply(context.InputValues());
      for (Mapped& output : outputs) output.is_batched = false;
    } else {
      outputs = node.op->control != nullptr ? MapControlFlow(context) : MapNode(context);
    }
    if (outputs.empty() && !node.outputs.empty())
      return PutOff(node, node.op->control != nullptr && MayBeRagged(context));
    for (size_t i = 0; i < outputs.size() && builder_.status().ok(); ++i)
      Keep(node.outputs[i], outputs[i]);
  }

  void PutOff(const Node& node, bool is_ragged) {
    const Node* source = is_ragged ? &node : nullptr;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      const bool differs = pending_.contains(id) || Find(id).is_batched;
      if (differs && node.op->input(i).by_value && source == nullptr) source = &node;
      if (ragged_.contains(id)) source = ragged_[id];
    }
    put_off_.push_back(&node);
    for (const ValueId id : node.outputs) {
      pending_.insert(id);
      if (source == nullptr || !used_[id] || HasFixedShape(graph_[id].type)) continue;
      ragged_[id] = source;
      last_ragged_reader_ = std::max(last_ragged_reader_, last_reader_[id]);
    }
  }

  // Does the nodes that were put off, for the readers after node n.
  void RunItemByItem(size_t n) {
    std::vector<ValueId> scanned;
    Values sequences = {Iota(batch_.size)};
    std::vector<ValueId> wanted;
    for (const Node* node : put_off_) {
      for (const ValueId id : node->inputs) {
        if (pending_.contains(id) || !Find(id).is_batched || std::ranges::count(scanned, id) > 0)
          continue;
        scanned.push_back(id);
        sequences.push_back(Find(id).value);
      }
      std::ranges::copy_if(node->outputs, std::back_inserter(wanted),
                           [&](ValueId id) { return used_[id] && last_reader_[id] > n; });
    }
    const Values stacks = Scan({}, sequences, [&](const Values&, const Values& items) {
      absl::flat_hash_map<ValueId, Value> own;
      for (size_t i = 0; i < scanned.size(); ++i) own[scanned[i]] = items[i + 1];
      for (const Node* original : put_off_) {
        Node node = *original;
        for (ValueId& id : node.inputs) id = (own.contains(id) ? own[id] : Find(id).value).id();
        const Values outputs = builder_.Add(std::move(node));
        for (size_t i = 0; i < original->outputs.size(); ++i)
          own[original->outputs[i]] = outputs[std::min(i, outputs.size() - 1)];
      }
      Values results = {items[0]};  // a Scan needs an output
      for (const ValueId id : wanted) results.push_back(own[id]);
      return results;
    });
    for (size_t i = 0; i < wanted.size() && builder_.status().ok(); ++i)
      Keep(wanted[i], {WithKnownSizes(stacks[i + 1], graph_[wanted[i]].type), true});
    put_off_.clear();
    pending_.clear();
  }

  // A subgraph knows less of its shapes than the graph around it.
  Value WithKnownSizes(Value stack, const TensorType& item) const {
    if (!item.dims) return stack;
    Values sizes = {batch_.size};
    for (const Dim& dim : *item.dims) {
      const int64_t axis = std::ssize(sizes);
      sizes.push_back(dim.size ? builder_.Vector({*dim.size}) : SizeAlong(stack, axis));
    }
    return Reshape(stack, Concat(sizes, 0));
  }

  const Batch& batch_;
  GraphBuilder& builder_;
  const Graph& graph_;
  size_t common_values_;
  std::vector<bool> used_;
  absl::flat_hash_map<ValueId, size_t> last_reader_;
  absl::flat_hash_set<ValueId> always_batched_;
  absl::flat_hash_map<ValueId, Mapped> mapped_;

  std::vector<const Node*> put_off_;
  absl::flat_hash_set<ValueId> pending_;              // their outputs
  absl::flat_hash_map<ValueId, const Node*> ragged_;  // with the node that makes each so
  size_t last_ragged_reader_ = 0;
};

}  // namespace

Value Batch::Of(Mapped x) const {
  return x.is_batched || !x.value ? x.value : Expand(x.value, Concat({size, ShapeOf(x.value)}, 0));
}

Value WithItemRank(Value x, int rank) {
  Ints axes(std::max(rank + 1 - x.rank(), 0));
  std::iota(axes.begin(), axes.end(), 1);
  return Unsqueeze(x, axes);
}

Values Context::InputValues() const {
  Values values;
  std::ranges::transform(inputs, std::back_inserter(values), &Mapped::value);
  return values;
}

bool Context::OnlyFirstVaries() const {
  return std::ranges::none_of(std::span(inputs).subspan(1), &Mapped::is_batched);
}

MappedValues Context::Apply(const Values& others, const Attributes& changed) const {
  Node again = node();
  again.inputs.clear();
  std::ranges::transform(others, std::back_inserter(again.inputs), &Value::id);
  for (const auto& [name, value] : changed) again.attributes[name] = value;
  MappedValues outputs;
  for (const Value output : builder().Add(std::move(again))) outputs.push_back({output, true});
  return outputs;
}

bool HasFixedShape(const TensorType& type) { return type.dims && SameDims(*type.dims, *type.dims); }

MappedValues MapGraph(const Batch& batch, const Graph& graph, const MappedValues& inputs) {
  Mapper mapper(batch, graph, 0);
  for (size_t i = 0; i < inputs.size(); ++i) mapper.Bind(graph.inputs[i].value, inputs[i]);
  return mapper.Run(0);
}

MappedValues MapContinuation(const Batch& batch, const Graph& graph, size_t first_node,
                             size_t common_values, const std::map<ValueId, Mapped>& given) {
  Mapper mapper(batch, graph, common_values);
  for (const auto& [id, value] : given) mapper.Bind(id, value);
  return mapper.Run(first_node);
}

}  // namespace cofactor::vmap
