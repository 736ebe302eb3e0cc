#include "cofactor/ops/fusion/partition/partition.h"

#include <numeric>
#include <set>

#include "absl/base/no_destructor.h"
#include "cofactor/ops/fusion/partition/region.h"

namespace cofactor::fusion {
namespace {

int64_t CallsIn(const ItemProgram& program) {
  return std::ranges::count(program.code, ScalarOp::kCall, &Instruction::op);
}

// An interpreter is slower than a node's own kernel, so it must save enough beside the arithmetic.
// With idle lanes that is only the start of each kernel: about 80 instructions, or four calls.
bool PaysToInterpret(const ItemProgram& program, int64_t items, int64_t nodes, int64_t traffic) {
  if (items >= 8) return std::ssize(program.code) <= 4 * traffic;
  return std::ssize(program.code) + 20 * CallsIn(program) <= 40 * (1 + items) * nodes;
}

// Flat nodes fill their vectors as they are, and slabs keep their values in the cache. So only a
// long chain of cheap ones makes up for the lanes, the calls, and the decoding for each tile. The
// weights are fitted to chains of 3 to 30 nodes, with 1 to 128 numbers in an item.
bool BeatsFlatKernels(const ItemProgram& program, int64_t nodes, int64_t traffic,
                      int64_t boundary) {
  return traffic >= 6 * boundary + 8 * CallsIn(program) + 3 * nodes;
}

// Takes the nodes as they become ready: first all that cannot be fused, and then a region that
// grows for as long as a ready node can join it. So no path leaves a region and comes back.
class Partitioner {
 public:
  Partitioner(const Backend& backend, const Graph& graph, const std::map<size_t, Kernel>& kernels,
              Provider& provider, int threads)
      : backend_(backend),
        graph_(graph),
        kernels_(kernels),
        provider_(provider),
        threads_(threads),
        splits_(SplitNodes(graph, backend.split_rules)),
        roots_(graph.values.size()),
        readers_left_(graph.values.size()),
        waits_for_(graph.nodes.size()),
        successors_(graph.nodes.size()),
        fused_{graph} {
    fused_.graph.nodes.clear();
    std::iota(roots_.begin(), roots_.end(), 0);
    for (int n = 0; n < std::ssize(graph.nodes); ++n) {
      const Node& node = graph.nodes[n];
      if (KeepsNumbers(graph, node)) roots_[node.outputs[0]] = roots_[node.inputs[0]];
      CountReads(n, 1);
      for (const ValueId input : node.inputs) {
        if (input == kNoValue || graph[input].producer < 0) continue;
        successors_[graph[input].producer].push_back(n);
        ++waits_for_[n];
      }
      if (waits_for_[n] == 0) MakeReady(n);
    }
    for (const GraphOutput& output : graph.outputs) ++readers_left_[roots_[output.value]];
  }

  absl::StatusOr<FusedGraph> Run() && {
    while (!plain_.empty() || !aliases_.empty() || !fusible_.empty()) {
      if (std::set<int>& ready = aliases_.empty() ? plain_ : aliases_; !ready.empty()) {
        const int n = Take(ready, ready.begin());
        if (kernels_.contains(n)) fused_.kernels[fused_.graph.nodes.size()] = kernels_.at(n);
        fused_.graph.nodes.push_back(graph_.nodes[n]);
      } else {
        COFACTOR_RETURN_IF_ERROR(GrowRegion());
      }
    }
    if (backend_.finish == nullptr) return std::move(fused_);
    return backend_.finish(backend_, std::move(fused_), regions_, threads_);
  }

 private:
  void CountReads(int n, int change) {
    const Node& node = graph_.nodes[n];
    for (const ValueId input : node.inputs) {
      if (input != kNoValue && !KeepsNumbers(graph_, node)) readers_left_[roots_[input]] += change;
    }
  }

  void MakeReady(int n) {
    (splits_[n] ? fusible_ : (KeepsNumbers(graph_, graph_.nodes[n]) ? aliases_ : plain_)).insert(n);
  }

  int Take(std::set<int>& ready, std::set<int>::iterator position) {
    const int n = ready.extract(position).value();
    CountReads(n, -1);
    for (const int successor : successors_[n]) {
      if (--waits_for_[successor] == 0) MakeReady(successor);
    }
    return n;
  }

  absl::Status GrowRegion() {
    // Work on parameters comes first, so that it does not cut the work on the batch in two.
    const SplitNode& seed = *splits_[*std::ranges::min_element(fusible_, {}, [&](int n) {
      return std::pair(splits_[n]->items, splits_[n]->precision == kNoType);
    })];
    Region region(graph_, roots_, seed.items,
                  seed.precision == kNoType ? kFloat32 : seed.precision);
    std::vector<int> taken;
    while (region.instructions() < backend_.max_instructions) {
      while (!aliases_.empty()) taken.push_back(Take(aliases_, aliases_.begin()));
      const auto next =
          std::ranges::find_if(fusible_, [&](int n) { return region.Accepts(*splits_[n]); });
      if (next == fusible_.end()) break;
      taken.push_back(Take(fusible_, next));
      region.Add(taken.back(), *splits_[taken.back()]);
    }
    COFACTOR_ASSIGN_OR_RETURN(const bool fused, AddKernelIfWorthIt(region));
    for (const int n : taken) {
      if (!fused || !splits_[n]) fused_.graph.nodes.push_back(graph_.nodes[n]);
    }
    return absl::OkStatus();
  }

  // Turning items into lanes costs more than a plain pass over memory, so a region must save
  // several of those, or be so small that starting its kernels is what costs.
  absl::StatusOr<bool> AddKernelIfWorthIt(Region& region) {
    constexpr int64_t kFewNumbers = 1 << 14;
    const int64_t count = std::ssize(region.nodes());
    if (count < 2) return false;
    const Node& first = graph_.nodes[region.nodes().front()];
    const int64_t traffic = region.unfused_traffic();
    const int64_t items = region.items();
    const bool is_flat = region.is_flat();
    ItemProgram program =
        std::move(region).Finish([&](ValueId id) { return readers_left_[id] > 0; });
    Node node{.op = &FusedOp(),
              .check = true,
              .name = first.name,
              .origin = absl::StrCat(count, " fused nodes from ", first.Operator())};
    int64_t boundary = 0;
    for (const auto& [arguments, ids] :
         {std::pair(&program.inputs, &node.inputs), {&program.outputs, &node.outputs}}) {
      for (const Argument& argument : *arguments) {
        ids->push_back(argument.value);
        // A thread reads a few numbers as fast as a plain kernel does.
        if (!argument.map.is_uniform() && (argument.size > 4 || !backend_.split_rules.compiled))
          boundary += argument.size;
      }
    }
    const bool interpreted = !backend_.split_rules.compiled;
    const bool saves_passes = interpreted && is_flat
                                  ? BeatsFlatKernels(program, count, traffic, boundary)
                                  : 2 * traffic >= 5 * boundary;
    if (!saves_passes && items * traffic > kFewNumbers) return false;
    if (interpreted && !PaysToInterpret(program, items, count, traffic)) return false;

    COFACTOR_ASSIGN_OR_RETURN(
        Kernel kernel,
        Annotate(backend_.compile(program, items, provider_, threads_), node.Describe()));
    kernel.explain = [](const FailureRecord&) { return NeedsUnfusedRun(); };
    fused_.kernels[fused_.graph.nodes.size()] = std::move(kernel);
    regions_[fused_.graph.nodes.size()] = {std::move(program), items};
    fused_.graph.nodes.push_back(std::move(node));
    return true;
  }

  const Backend& backend_;
  const Graph& graph_;
  const std::map<size_t, Kernel>& kernels_;  // of the nodes that came with one
  Provider& provider_;
  int threads_;
  const std::vector<std::optional<SplitNode>> splits_;
  std::vector<ValueId> roots_;
  std::vector<int> readers_left_;  // by root
  std::vector<int> waits_for_;
  std::vector<std::vector<int>> successors_;
  // The nodes that are ready.
  std::set<int> plain_;
  std::set<int> aliases_;
  std::set<int> fusible_;
  FusedGraph fused_;
  RecordedRegions regions_;
};

}  // namespace

const OpDef& FusedOp() {
  static const absl::NoDestructor<OpDef> op(
      OpDef{.name = "Fused", .inputs = {{.name = "inputs", .variadic = true}}});
  return *op;
}

absl::StatusOr<FusedGraph> Fuse(const Backend& backend, const Graph& graph, Provider& provider,
                                int threads) {
  if (backend.start == nullptr) return Partitioner(backend, graph, {}, provider, threads).Run();
  COFACTOR_ASSIGN_OR_RETURN(const FusedGraph started,
                            backend.start(graph, backend.split_rules, provider));
  return Partitioner(backend, started.graph, started.kernels, provider, threads).Run();
}

}  // namespace cofactor::fusion
