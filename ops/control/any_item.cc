#include "cofactor/ops/control/any_item.h"

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/reduce/reduce.h"

namespace cofactor {

Value AnyItem(Value flags) { return Greater(Max(Cast(flags, kFloat32)), 0); }

ValueId FlagsOfAnyItem(const Graph& graph, ValueId condition) {
  const auto behind = [&](ValueId id, std::string_view op) {
    return MadeBy(graph, BehindAliases(graph, id), op);
  };
  const Node* const test = behind(condition, "Greater");
  if (test == nullptr ||
      !std::ranges::equal(graph[test->inputs[1]].constant.values<const float>(), std::array{0.0F}))
    return kNoValue;
  // Of one flag, the maximum may have been simplified away.
  const Node* const largest = behind(test->inputs[0], "ReduceMax");
  const Node* const cast = behind((largest != nullptr ? largest : test)->inputs[0], "Cast");
  if (cast == nullptr || graph[cast->inputs[0]].type.dtype != kBool) return kNoValue;
  return BehindAliases(graph, cast->inputs[0]);
}

ValueId BehindAliases(const Graph& graph, ValueId id) {
  while (graph[id].producer >= 0) {
    const Node& node = graph.nodes[graph[id].producer];
    if (!node.op->aliases_input || graph[node.inputs[0]].type.dtype != graph[id].type.dtype) break;
    id = node.inputs[0];
  }
  return id;
}

const Node* MadeBy(const Graph& graph, ValueId id, std::string_view op) {
  const int producer = graph[id].producer;
  return producer >= 0 && graph.nodes[producer].op->name == op ? &graph.nodes[producer] : nullptr;
}

}  // namespace cofactor
