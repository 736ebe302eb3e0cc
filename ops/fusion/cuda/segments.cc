#include "cofactor/ops/fusion/cuda/segments.h"

#include <set>

#include "cofactor/runtime/kernel/portable.h"

namespace cofactor::fusion {
namespace {

// NVRTC's time grows faster than a kernel's length, and segments compile side by side.
constexpr int kMaxSegmentWeight = 4000;

// About the machine instructions.
int WeightOf(ScalarOp op) {
  if (op == ScalarOp::kCall) return 16;
  return op == ScalarOp::kDiv || op == ScalarOp::kSqrt ? 8 : 1;
}

// These count as weight too, since a kernel's parameters are limited to 32,764 bytes.
int ParameterBytes(const Argument& input) {
  return static_cast<int>(sizeof(void*) + 2 * sizeof(Index) * input.map.terms.size());
}

// The stores of a chunk wait for the last of them.
ScalarIds StepsInOrder(const ItemProgram& program) {
  ScalarIds steps;
  std::map<std::pair<int, int>, ScalarIds> waiting;
  for (ScalarId id = 0; id < std::ssize(program.code); ++id) {
    const Instruction& i = program.code[id];
    if (i.op != ScalarOp::kStore) {
      if (!i.is_leaf() || i.op == ScalarOp::kLoadRow) steps.push_back(id);
      continue;
    }
    const int first = i.element / kChunkElements * kChunkElements;
    ScalarIds& chunk = waiting[{i.target, first}];
    chunk.push_back(id);
    if (std::ssize(chunk) < std::min(kChunkElements, program.outputs[i.target].size - first))
      continue;
    std::ranges::sort(chunk, {}, [&](ScalarId store) { return program.code[store].element; });
    steps.insert(steps.end(), chunk.begin(), chunk.end());
  }
  return steps;
}

// Ends each segment, in the last third of its greatest length, where the fewest values are alive.
std::vector<ScalarIds> Cut(const ItemProgram& program, const ScalarIds& steps) {
  const std::vector<Instruction>& code = program.code;
  std::vector<int> last_use(code.size());
  for (int s = 0; s < std::ssize(steps); ++s) {
    for (const ScalarId operand : code[steps[s]].used()) last_use[operand] = s;
  }
  std::vector<int> change(steps.size());  // in the number of live values
  for (int s = 0; s < std::ssize(steps); ++s) {
    if (code[steps[s]].has_result()) ++change[s], --change[last_use[steps[s]]];
  }
  // No segment begins in a loop, or between it and its carried values.
  std::vector<bool> is_tied(steps.size());
  for (int s = 0, depth = 0, tied_until = -1; s < std::ssize(steps); ++s) {
    const ScalarOp op = code[steps[s]].op;
    is_tied[s] = depth > 0 || s <= tied_until;
    if (op == ScalarOp::kCarried) tied_until = std::max(tied_until, last_use[steps[s]]);
    if (op == ScalarOp::kRepeat) ++depth;
    if (op == ScalarOp::kEnd) --depth;
  }
  std::vector<ScalarIds> segments;
  for (size_t begin = 0, end = 0; begin < steps.size(); begin = end) {
    int weight = 0;
    int alive = 0;
    int fewest = INT32_MAX;
    std::set<int> inputs;
    size_t s = begin;
    for (; s < steps.size() && (weight < kMaxSegmentWeight || end == begin); ++s) {
      const Instruction& i = code[steps[s]];
      const bool inside_chunk = i.op == ScalarOp::kStore && i.element % kChunkElements != 0;
      if (3 * weight >= 2 * kMaxSegmentWeight && alive <= fewest && !inside_chunk && !is_tied[s])
        fewest = alive, end = s;
      weight += WeightOf(i.op);
      for (const ScalarId operand : i.used()) {
        const Instruction& load = code[operand];
        if (load.op == ScalarOp::kLoad && inputs.insert(load.target).second)
          weight += ParameterBytes(program.inputs[load.target]);
      }
      if (i.op == ScalarOp::kStore && i.element % kChunkElements == 0) weight += sizeof(void*);
      alive += change[s];
    }
    if (s == steps.size()) end = s;
    segments.emplace_back(&steps[begin], steps.data() + end);
  }
  return segments;
}

}  // namespace

Segments CutIntoSegments(const ItemProgram& program) {
  const std::vector<Instruction>& code = program.code;
  Segments segments{Cut(program, StepsInOrder(program)), std::vector(code.size(), -1)};
  std::vector<size_t> last_segment(code.size());
  for (size_t s = 0; s < segments.steps.size(); ++s) {
    for (const ScalarId id : segments.steps[s]) {
      for (const ScalarId operand : code[id].used()) last_segment[operand] = s;
    }
  }
  std::vector<std::vector<int>> freed_by(segments.steps.size());
  std::vector<int> free;
  for (size_t s = 0; s < segments.steps.size(); ++s) {
    for (const ScalarId id : segments.steps[s]) {
      if (last_segment[id] <= s) continue;
      if (free.empty()) free.push_back(segments.slots++);
      segments.slot[id] = freed_by[last_segment[id]].emplace_back(free.back());
      free.pop_back();
    }
    free.insert(free.end(), freed_by[s].begin(), freed_by[s].end());
  }
  return segments;
}

}  // namespace cofactor::fusion
