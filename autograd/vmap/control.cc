// Branches and loops. Where the items go different ways, the batch goes all of them. An item that
// is finished, or on the other side, meanwhile works on a copy of one that is not, and its results
// are dropped. So it fails no check, keeps no loop going and makes no NaN that the other would not.
// They are dropped inside the subgraph, since fusion can then let each item go its own way.
#include "cofactor/autograd/stop_gradient.h"
#include "cofactor/autograd/vmap/mapping.h"
#include "cofactor/ops/control/any_item.h"
#include "cofactor/ops/control/loop_inputs.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor::vmap {
namespace {

// A condition or a count of one element, for each item.
Value PerItem(const Batch& batch, Mapped x) { return Reshape(batch.Of(x), batch.size); }

// A subgraph does not know the elements of what it captures, but it knows the shapes. So it reads
// the size of the batch, with its name, from a tensor that has the batch.
Batch Inside(const Batch& batch, Value named) { return {SizeAlong(named, 0), batch.active}; }

// An empty tensor for that.
Value Named(const Batch& batch) { return batch.Of({batch.size.builder().Vector({})}); }

Value Select(Value flags, Value yes, Value no) {
  return Where(WithItemRank(flags, yes.rank() - 1), yes, no);
}

// Maps a subgraph for the `active` items, of which there is at least one.
MappedValues MapActive(const Batch& batch, Value active, const Graph& graph, MappedValues inputs) {
  const Value first = Min(Where(active, Iota(batch.size), batch.size), {0}, true);
  for (Mapped& input : inputs) {
    if (!input.is_batched) continue;
    const Value copy = Gather(input.value, first);
    input.value =
        Select(active, input.value, IsDifferentiable(copy.dtype()) ? StopGradient(copy) : copy);
  }
  return MapGraph({batch.size, batch.active ? And(active, batch.active) : active}, graph, inputs);
}

// Zeros for all items, in a fixed shape whose named sizes are among those of the node's inputs.
Value ZerosOf(const Context& c, const Batch& batch, const TensorType& type) {
  Values sizes = {batch.size};
  for (const Dim& dim : *type.dims) {
    Value size = c.builder().Vector({dim.size.value_or(1)});
    for (const Mapped& input : c.inputs) {
      for (int axis = 0; !dim.size && axis < input.value.rank(); ++axis) {
        if (input.value.dim(axis).SameAs(dim)) size = SizeAlong(input.value, axis);
      }
    }
    sizes.push_back(size);
  }
  return Expand(c.builder().Scalar(0, type.dtype), Concat(sizes, 0));
}

bool CanSelectAmong(const Context& c, size_t outputs) {
  for (size_t i = 0; i < outputs; ++i) {
    if (!HasFixedShape(c.item.output(i).type)) return false;
  }
  return std::ranges::none_of(c.inputs,
                              [](Mapped x) { return x.is_batched && x.value.rank() < 0; });
}

MappedValues MapIfPerItem(const Context& c) {
  if (!CanSelectAmong(c, c.used.size())) return {};
  const auto side = [&](std::string_view name, Value active) {
    const auto batch = [&] { return Inside(c.batch, active); };
    const Branch run = [&] {
      Values results;
      for (const Mapped result : MapActive(batch(), active, *c.node().Get<Subgraph>(name),
                                           CapturesOf(c.node(), name, c.inputs)))
        results.push_back(Select(active, batch().Of(result), ScalarLike(result.value, 0)));
      return results;
    };
    const Branch zeros = [&] {
      Values all;
      for (size_t i = 0; i < c.used.size(); ++i)
        all.push_back(ZerosOf(c, batch(), c.item.output(i).type));
      return all;
    };
    Values results = If(AnyItem(active), run, zeros);
    std::ranges::transform(results, zeros(), results.begin(), WithSizesOf);
    return results;
  };
  const Value taken = PerItem(c.batch, c.inputs[0]);
  const Values yes = side("then_branch", taken);
  const Values no = side("else_branch", Not(taken));
  MappedValues outputs;
  for (size_t i = 0; i < yes.size(); ++i) outputs.push_back({Select(taken, yes[i], no[i]), true});
  return outputs;
}

// A subgraph knows less of its shapes than the graph around it, and may have lost the name of the
// batch.
MappedValues WithFlags(const Batch& batch, const Values& values,
                       const std::vector<bool>& is_batched) {
  MappedValues mapped;
  for (size_t i = 0; const Value value : values) {
    const bool own = is_batched[i++];
    const bool is_lost = own && value.rank() > 0 &&
                         !value.dim(0).SameAs(batch.size.info().elements.value_or(Dims(1))[0]);
    mapped.push_back(
        {is_lost ? Reshape(value, Concat({batch.size, ShapeOf(value, 1)}, 0)) : value, own});
  }
  return mapped;
}

MappedValues MapSharedIf(const Context& c) {
  std::vector<bool> is_batched(c.used.size());
  const Value named = Named(c.batch);
  const Values outputs = c.builder().Settle([&](bool& revised) {
    const auto branch = [&](std::string_view name) -> Branch {
      return [&, name] {
        const Batch batch = Inside(c.batch, named);
        Values results;
        for (const Mapped result :
             MapGraph(batch, *c.node().Get<Subgraph>(name), CapturesOf(c.node(), name, c.inputs))) {
          const size_t i = results.size();
          if (result.is_batched && !is_batched[i]) revised = is_batched[i] = true;
          results.push_back(is_batched[i] ? batch.Of(result) : result.value);
        }
        return results;
      };
    };
    return If(c[0], branch("then_branch"), branch("else_branch"));
  });
  return WithFlags(c.batch, outputs, is_batched);
}

// All items make the same iterations. None if it turns out that the condition is each item's own.
MappedValues MapSharedLoop(const Context& c, const LoopParts& parts) {
  std::vector<bool> input_is_batched;
  for (const Mapped& input : c.inputs) input_is_batched.push_back(input.is_batched);
  const auto carried_is_batched = input_is_batched.begin() + parts.first_input;
  std::vector<bool> is_batched(c.used.size());
  bool diverges = false;
  const Value named = Named(c.batch);
  Values outputs = c.builder().Settle([&](bool& revised) {
    if (diverges) return Values();
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the body revises the original.
    const std::vector<bool> assumed = input_is_batched;
    LoopInputs inputs(c.node(), c.InputValues());
    for (size_t i = 0; i < parts.carried; ++i) {
      if (carried_is_batched[i]) inputs.carried[i] = c.Batched(parts.first_input + i);
    }
    for (size_t i = 0; i < parts.sequences; ++i) {
      if (carried_is_batched[parts.carried + i])
        inputs.sequences[i] = MoveAxis(inputs.sequences[i], 0, 1);
    }
    return inputs.Build([&](const LoopInputs& step) {
      const Batch batch = Inside(c.batch, named);
      const MappedValues results =
          MapGraph(batch, parts.body, WithFlags(batch, step.Joined(), assumed));
      if (!parts.is_scan && results[0].is_batched) revised = diverges = true;
      Values next(parts.first_result, results[0].value);
      for (size_t i = 0; i < c.used.size(); ++i) {
        const Mapped result = results[parts.first_result + i];
        const bool is_carried = i < parts.carried;
        if (is_carried && result.is_batched && !carried_is_batched[i])
          revised = carried_is_batched[i] = true;
        is_batched[i] = is_carried ? carried_is_batched[i] : result.is_batched;
        next.push_back(is_batched[i] ? batch.Of(result) : result.value);
      }
      return next;
    });
  });
  for (size_t i = parts.carried; i < outputs.size(); ++i) {
    if (is_batched[i]) outputs[i] = MoveAxis(outputs[i], 1, 0);
  }
  return WithFlags(c.batch, outputs, is_batched);
}

// The loop runs until its last item is done, and the others keep their values.
MappedValues MapLoopPerItem(const Context& c, const LoopParts& parts) {
  if (!CanSelectAmong(c, parts.carried) || MayBeRagged(c)) return {};
  const Value counts = c[0] ? PerItem(c.batch, c.inputs[0]) : Value();
  const auto goes_on = [&](const Batch& batch, Mapped condition, Value done) {
    const Value wants = PerItem(batch, condition);
    return counts ? And(wants, Less(done, counts)) : wants;
  };
  const Mapped always = {c.builder().Scalar(1, kBool)};
  Values initial = {goes_on(c.batch, c[1] ? c.inputs[1] : always, c.builder().Scalar(0, kInt64))};
  for (size_t i = 0; i < parts.carried; ++i) initial.push_back(c.Batched(parts.first_input + i));
  const Values last =
      Loop({}, AnyItem(initial[0]), initial, [&](Value iteration, const Values& carried) {
        const Value active = carried[0];
        const Batch batch = Inside(c.batch, active);
        MappedValues inputs = c.inputs;
        inputs[0] = {iteration};
        inputs[1] = always;
        for (size_t i = 0; i < parts.carried; ++i)
          inputs[parts.first_input + i] = {carried[1 + i], true};
        const MappedValues results = MapActive(batch, active, parts.body, inputs);
        const Value still = And(active, goes_on(batch, results[0], iteration + 1));
        Values next = {AnyItem(still), still};
        for (size_t i = 1; i <= parts.carried; ++i)
          next.push_back(WithSizesOf(Select(active, batch.Of(results[i]), carried[i]), carried[i]));
        return next;
      });
  MappedValues outputs(c.used.size());
  for (size_t i = 0; i < parts.carried; ++i) outputs[i] = {last[1 + i], true};
  return outputs;
}

}  // namespace

bool MayBeRagged(const Context& c) {
  const Node& node = c.node();
  if (node.op->name == "Loop")
    return std::count(c.used.begin() + LoopParts(node).carried, c.used.end(), true) > 0;
  if (node.op->name != "If") return false;
  const Graph& yes = *node.Get<Subgraph>("then_branch");
  const Graph& no = *node.Get<Subgraph>("else_branch");
  return !std::ranges::equal(yes.outputs, no.outputs, [&](const auto& a, const auto& b) {
    return MayBeEqual(yes[a.value].type, no[b.value].type);
  });
}

MappedValues MapControlFlow(const Context& c) {
  if (c.node().op->name == "If") return c.inputs[0].is_batched ? MapIfPerItem(c) : MapSharedIf(c);
  const LoopParts parts(c.node());
  for (size_t i = parts.carried; i < c.used.size(); ++i) {
    if (!c.item.output(i).type.dims) return {};
  }
  if (std::ranges::any_of(c.inputs, [](Mapped x) { return x.is_batched && x.value.rank() < 0; }))
    return {};
  const bool diverges = !parts.is_scan && (c.inputs[0].is_batched || c.inputs[1].is_batched);
  const MappedValues outputs = diverges ? MappedValues() : MapSharedLoop(c, parts);
  return outputs.empty() && !parts.is_scan ? MapLoopPerItem(c, parts) : outputs;
}

}  // namespace cofactor::vmap
