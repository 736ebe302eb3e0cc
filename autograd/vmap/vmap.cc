#include "absl/container/flat_hash_set.h"
#include "cofactor/autograd/vmap/mapping.h"
#include "cofactor/ops/control/control.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

std::string UnusedSizeName(const Graph& graph, const std::string& wanted) {
  absl::flat_hash_set<std::string> taken;
  for (const GraphInput& input : graph.inputs) {
    for (const Dim& dim : graph[input.value].type.dims.value_or(Dims())) taken.insert(dim.name);
  }
  std::string name = wanted;
  for (int number = 2; taken.contains(name); ++number) name = absl::StrCat(wanted, "_", number);
  return name;
}

TensorType WithFirstAxis(TensorType type, const Dim& size) {
  if (type.dims) type.dims->insert(type.dims->begin(), size);
  return type;
}

bool IsState(const Graph& graph, const std::string& input) {
  return std::ranges::count(graph.outputs, input, &GraphOutput::updates) > 0;
}

// The state of a batch has no items at first, and then each starts from the default of one.
absl::StatusOr<Tensor> WithoutItems(const Tensor& of_one) {
  Shape shape = of_one.shape();
  shape.insert(shape.begin(), 0);
  return Tensor::Allocate(of_one.dtype(), shape);
}

Value StateOfEachItem(const vmap::Batch& batch, Value state, const Tensor& of_one) {
  GraphBuilder& builder = state.builder();
  const std::string name = state.info().name;
  const GraphBuilder::Scope scope(builder, name, "state");
  const Value size = SizeAlong(state, 0);
  const Value is_new =
      Require(Equal(size, 0), Or(Equal(size, 0), Equal(size, batch.size)),
              "it has another number of items than the inputs: reset the state first");
  const Value initial = builder.Constant(of_one);
  const Value each =
      If(is_new, [&] { return Values{batch.Of({initial})}; }, [&] { return Values{state}; })[0];
  Values sizes = {batch.size};
  for (int axis = 1; axis < state.rank(); ++axis)
    sizes.push_back(SizeAlong(state.dim(axis).size ? state : each, axis));
  return state.rank() < 0 ? each : Reshape(each, Concat(sizes, 0));
}

Value RequireSameSize(Value x, Value size, const std::string& first) {
  return RequireEqual(
      x, ShapeOf(x, 0, 1), size,
      absl::StrCat("\"", x.info().name, "\" must have as many items as \"", first, "\""));
}

}  // namespace

Values Vmap(const Values& batches, const GraphBuilder::Body& body) {
  if (batches.empty() || !batches[0]) return body(Values(batches.size()));
  GraphBuilder& builder = batches[0].builder();
  Values checked;
  const vmap::Batch batch{ShapeOf(batches[0], 0, 1)};
  for (const Value x : batches) {
    if (x.rank() == 0)
      builder.Fail(Invalid("Vmap needs an axis, but got ", ToString(x.info().type)));
    checked.push_back(checked.empty() ? x : RequireSameSize(x, batch.size, batches[0].info().name));
  }
  if (!builder.status().ok()) return body(checked);

  // The body is built for one item, on stand-ins, and then taken out of the builder again.
  const size_t common_values = builder.graph().values.size();
  const size_t first_node = builder.graph().nodes.size();
  std::map<ValueId, vmap::Mapped> given;
  Graph for_one;
  const absl::Status built = builder.Try([&] {
    Values items;
    for (const Value x : checked) {
      TensorType type = x.info().type;
      if (type.dims) type.dims->erase(type.dims->begin());
      items.push_back(builder.Placeholder(std::move(type)));
      given[items.back().id()] = {x, true};
    }
    const Values results = body(items);
    for_one = builder.graph();
    for_one.outputs.clear();
    for (const Value result : results) {
      if (!result) builder.Fail(Invalid("a result of Vmap has no value"));
      for_one.outputs.push_back({"", result.id()});
    }
  });
  if (!built.ok()) return {for_one.outputs.size(), builder.Fail(built)};
  Values results;
  for (const vmap::Mapped result :
       MapContinuation(batch, for_one, first_node, common_values, given))
    results.push_back(batch.Of(result));
  return results;
}

absl::StatusOr<Graph> VmapGraph(absl::StatusOr<Graph> given, const VmapOptions& options) {
  COFACTOR_ASSIGN_OR_RETURN(const Graph graph, std::move(given));
  if (options.axis_name.empty()) return Invalid("the new axis needs a name");
  for (const std::string& name : options.shared) {
    if (IsState(graph, name))
      return Invalid("\"", name, "\" is state, of which each item has its own");
    const absl::StatusOr<ValueId> id = graph.Find(name);
    if (!id.ok() || !graph[*id].is_weight) COFACTOR_RETURN_IF_ERROR(graph.FindInput(name).status());
  }
  const Dim size = UnusedSizeName(graph, options.axis_name);
  GraphBuilder builder;
  vmap::Batch batch;
  std::string first;
  vmap::MappedValues inputs;
  for (const GraphInput& input : graph.inputs) {
    const ValueInfo& info = graph[input.value];
    if (IsState(graph, info.name)) {
      COFACTOR_ASSIGN_OR_RETURN(const Tensor none, WithoutItems(input.default_value));
      inputs.push_back({builder.Input(info.name, WithFirstAxis(info.type, {}), none), true});
    } else if (input.default_value.defined() || std::ranges::count(options.shared, info.name) > 0) {
      inputs.push_back({builder.Input(info.name, info.type, input.default_value)});
    } else {
      const Value x = builder.Input(info.name, WithFirstAxis(info.type, size));
      const GraphBuilder::Scope scope(builder, info.name, "input");
      inputs.push_back({batch.size ? RequireSameSize(x, batch.size, first) : x, true});
      if (batch.size) continue;
      batch.size = SizeAlong(x, 0);
      first = info.name;
    }
  }
  if (!batch.size)
    return Invalid("the model has no input that is not shared, to give the size of the batch");
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_batched && graph.inputs[i].default_value.defined())
      inputs[i].value = StateOfEachItem(batch, inputs[i].value, graph.inputs[i].default_value);
  }
  const vmap::MappedValues outputs = MapGraph(batch, graph, inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    builder.Output(graph.outputs[i].name, batch.Of(outputs[i]), graph.outputs[i].updates);
  COFACTOR_ASSIGN_OR_RETURN(Graph batched, std::move(builder).Build());
  batched.name = graph.name;
  return Rebuild(batched);
}

}  // namespace cofactor
