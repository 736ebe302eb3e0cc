#include "cofactor/ops/fusion/partition/control.h"

#include <numeric>

#include "cofactor/ops/fusion/partition/control_work.h"
#include "cofactor/ops/fusion/partition/record_node.h"
#include "cofactor/ops/fusion/partition/region.h"

namespace cofactor::fusion {
namespace {

ItemMap MapOf(Share share) { return share == kOwn ? ItemMap() : ItemMap{.terms = {}}; }

absl::StatusOr<SplitNode> SplitEither(ControlWork& work, bool is_nested) {
  return work.node.Subgraphs().size() == 2 ? SplitBranch(work) : SplitLoop(work, is_nested);
}

// That of its first result or input with fractions. Integers alone have most room in float64.
DType PrecisionOfControlFlow(const Graph& graph, const Node& node) {
  for (const auto* ids : {&node.outputs, &node.inputs}) {
    for (const ValueId id : *ids) {
      if (id != kNoValue && kInexactTypes.Has(graph[id].type.dtype))
        return RealTypeOf(graph[id].type.dtype);
    }
  }
  return kFloat64;
}

// Records the node by itself, to see whether anything unknown is left.
absl::Status TryAlone(const Graph& graph, const Node& node, const SplitNode& split,
                      const CostModel& costs) {
  std::vector<ValueId> roots(graph.values.size());
  std::iota(roots.begin(), roots.end(), 0);
  const std::vector<bool> used = graph.UsedValues();
  Region region(graph, roots, split);
  COFACTOR_RETURN_IF_ERROR(region.Add(static_cast<int>(&node - graph.nodes.data()), split));
  const auto recorded = std::move(region).Finish([&](ValueId id) { return used[id]; });
  if (!recorded.ok()) return absl::UnknownError("mixes the items of its batch");
  if (recorded->program.code.size() > costs.max_loop_instructions)
    return Unsupported("has too much work for one item");
  return absl::OkStatus();
}

}  // namespace

ControlWork::ControlWork(const Graph& graph, const Node& node, const Surroundings& around)
    : graph(graph),
      node(node),
      around(around),
      split_{.work = {.precision = around.precision, .has_loop = true}, .items = around.items} {}

void ControlWork::Read(size_t input, Share share, std::optional<Rows> rows) {
  const ValueId value = node.inputs[input];
  const size_t position = 2 * input + share;
  if (value == kNoValue || !around.CanHold(graph[value].type.dtype) ||
      std::ranges::count(split_.work.operands, position, &NodeWork::Operand::input) > 0)
    return;
  const int64_t size = rows ? rows->size : around.SizeOf(graph[value].type, share);
  if (size == 0 || std::cmp_greater(size, around.costs.max_loop_instructions)) return;
  split_.work.operands.push_back({position, value});
  split_.maps.push_back(MapOf(share));
  split_.rows.push_back(rows);
}

void ControlWork::ReadCaptures(const Body& body, const Graph& subgraph, size_t begin, size_t end) {
  if (obstacle.empty()) obstacle = body.obstacle();
  for (size_t i = begin; i < end; ++i) {
    for (const Share share : {kOwn, kWhole}) {
      if (body.Reads(subgraph.inputs.size() - (end - i), share)) Read(i, share);
    }
  }
}

void ControlWork::Write(Share share, int64_t size, std::optional<Rows> rows) {
  const ValueId value = node.outputs[split_.outputs.size()];
  fits_ = fits_ && size > 0 && std::cmp_less_equal(size, around.costs.max_loop_instructions);
  split_.outputs.push_back(
      {value, graph[value].type.dtype, static_cast<int>(size), MapOf(share), rows});
}

absl::StatusOr<SplitNode> ControlWork::Finish(int64_t cost, Recording record) && {
  // Moving data and constant zeros cost nothing in the end.
  if (!fits_ || std::cmp_greater(cost, 3 * around.costs.max_loop_instructions))
    return Unsupported("has too much work for one item, or an empty result");
  split_.work.cost = cost;
  split_.work.record = [record = std::move(record), count = node.inputs.size()](
                           const ItemInputs& in, std::vector<ScalarIds>& out) {
    std::vector<Shares> inputs(count);
    for (size_t i = 0; i < in.size(); ++i) {
      if (!in[i].empty()) inputs[i / 2][i % 2].assign(in[i].begin(), in[i].end());
    }
    out = record(std::move(inputs));
  };
  return std::move(split_);
}

ScalarId OnlyNumber(const ScalarIds& ids) {
  return ids.empty() ? Recorder::Current().Unknown() : ids[0];
}

absl::StatusOr<SplitNode> SplitNestedControlFlow(const Graph& graph, const Node& node,
                                                 const Surroundings& around) {
  ControlWork work(graph, node, around);
  return SplitEither(work, true);
}

absl::StatusOr<SplitNode> SplitControlFlow(const Graph& graph, const Node& node,
                                           const CostModel& costs) {
  const DType precision = PrecisionOfControlFlow(graph, node);
  if (precision != kFloat32 && precision != kFloat64)
    return Unsupported("works on ", NameOf(precision));
  decltype(MainBatch::rank) best;
  std::vector<int64_t> candidates;
  for (const auto& [name, subgraph] : node.Subgraphs()) {
    best = std::max(best, MainBatch(*subgraph).rank);
    for (const GraphOutput& output : subgraph->outputs) {
      const Shape shape = KnownShapeOf(*subgraph, output.value);
      if (candidates.empty() && !shape.empty() && shape[0] > 1) candidates.push_back(shape[0]);
    }
  }
  auto next = candidates.begin();
  for (Shape batch = std::get<Shape>(best); Product(batch) > 1; batch.pop_back())
    next = candidates.insert(next, Product(batch)) + 1;
  candidates.push_back(1);
  candidates.erase(std::ranges::unique(candidates).begin(), candidates.end());

  absl::Status first_error;
  for (const int64_t items : candidates) {
    const Surroundings around{items, precision, costs};
    ControlWork work(graph, node, around);
    absl::StatusOr<SplitNode> split = SplitEither(work, false);
    const absl::Status status = split.ok() ? TryAlone(graph, node, *split, costs) : split.status();
    if (status.ok()) return split;
    first_error.Update(absl::IsUnknown(status) && !work.obstacle.empty()
                           ? Unsupported("has a body in which ", work.obstacle)
                           : status);
  }
  return first_error;
}

}  // namespace cofactor::fusion
