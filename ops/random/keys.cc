// The generator is counter-based. A key is two words of 32 bits, and an element's number is a hash
// of the first word plus its row and of the second plus its place in the row. So an item of a fused
// region reads one word, and no number depends on the threads or on the order of the work. Each
// node moves the key by a pseudo-random step of its own.
//
// In a loop, an element has two such numbers, which are the same in all iterations, and hashes them
// with the iteration. So the integers stay outside, and the loop can be part of a region.
#include <numbers>

#include "cofactor/ops/control/loop_inputs.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/random/random.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/rewrite.h"
#include "cofactor/runtime/kernel/scramble.h"
#include "cofactor/runtime/session/random_keys.h"

namespace cofactor {
namespace {

using Seed = std::vector<double>;  // a Draw's attribute, which has one number or none

bool Draws(const Node& node) { return node.Contains({"Draw"}); }

// Replaces each Draw by a function of the key that `key_for` gives for its seed.
class DrawKeyer {
 public:
  DrawKeyer(GraphBuilder& builder, std::function<Value(const Seed&)> key_for)
      : builder_(builder), key_for_(std::move(key_for)) {}

  // Of the loops around a node, the outermost first.
  using Iterations = std::vector<Value>;

  std::vector<Value> Keyed(const Node& node, const Iterations& iterations = {}) {
    if (!Draws(node)) return builder_.Add(node);
    if (node.op->name == "If") return KeyedIf(node, iterations);
    if (node.op->control != nullptr) return KeyedLoop(node, iterations);
    const auto of_element = [&] {
      return Uniform(key_for_(node.Get<Seed>("seed")), builder_[node.inputs[0]],
                     static_cast<DType>(node.Int("dtype")));
    };
    const auto uniform = [&] {
      std::array<Value, 2> pair = {of_element()};
      if (iterations.empty()) return pair[0];
      pair[1] = of_element();
      for (const Value iteration : iterations) {
        for (Value& u : pair) u = HashedWith(u, iteration);
      }
      const Value gap = pair[0] - pair[1];
      return Where(Less(gap, 0), gap + 1, gap);
    };
    const Value first = uniform();
    if (!node.Flag("normal")) return {first};
    // Box and Muller's method.
    return {Sqrt(-2 * Log(1 - first)) * Cos(2 * std::numbers::pi * uniform())};
  }

  static Value WordsOf(GraphBuilder& builder, uint64_t bits) {
    const auto words = std::bit_cast<std::array<int32_t, 2>>(bits);
    return builder.Constant(Tensor::Vector(std::vector(words.begin(), words.end())));
  }

 private:
  Value NextStep() { return WordsOf(builder_, Scramble(++steps_) | 0x100000001); }

  // The word of a float is its bits, and that of a double its whole part.
  static Value HashedWith(Value uniform, Value iteration) {
    const DType dtype = uniform.dtype();
    const Value laps = iteration / 0x1p23;  // so that a float holds each count
    return Apply("UniformOfWords",
                 {(dtype == kFloat64 ? uniform * 0x1p30 : uniform) + Cast(laps, dtype),
                  Cast(iteration - laps * 0x1p23, dtype)});
  }

  Value Uniform(Value key, Value shape, DType dtype) {
    const Value step = NextStep();
    const Value like = Expand(builder_.Scalar(0, kBool), shape);
    const auto words = [&](int64_t word, Value count) {
      const auto own = [&](Value both) { return Slice(both, 0, word, word + 1); };
      const Value sum = own(key) + (own(step) + Cast(Iota(count), kInt32));
      return dtype == kFloat32 ? Apply("BitCast", {sum}, {{"to", dtype}}) : Cast(sum, dtype);
    };
    const Value rows = Unsqueeze(words(0, ElementCount(like, 0, 1)), {1});
    return Reshape(Apply("UniformOfWords", {rows, words(1, ElementCount(like, 1))}), shape);
  }

  std::vector<Value> KeyedBody(const Node& node, std::string_view name,
                               const std::vector<Value>& inputs, const Iterations& iterations) {
    return Inline(builder_, *node.Get<Subgraph>(name), inputs,
                  [&](GraphBuilder&, const Node& inner) { return Keyed(inner, iterations); });
  }

  std::vector<Value> KeyedIf(const Node& node, const Iterations& iterations) {
    const std::vector<Value> inputs = builder_[node.inputs];
    const auto branch = [&](std::string_view name) -> Branch {
      return
          [&, name] { return KeyedBody(node, name, CapturesOf(node, name, inputs), iterations); };
    };
    return If(inputs[0], branch("then_branch"), branch("else_branch"));
  }

  std::vector<Value> KeyedLoop(const Node& node, const Iterations& iterations) {
    LoopInputs inputs(node, builder_[node.inputs]);
    const bool is_scan = inputs.control.empty();
    if (is_scan) inputs.sequences.push_back(Iota(ShapeOf(inputs.sequences[0], 0, 1)));
    return inputs.Build([&](LoopInputs step) {
      Iterations with_own = iterations;
      with_own.push_back(is_scan ? step.sequences.back() : step.control[0]);
      if (is_scan) step.sequences.pop_back();
      return KeyedBody(node, "body", step.Joined(), with_own);
    });
  }

  GraphBuilder& builder_;
  std::function<Value(const Seed&)> key_for_;
  uint64_t steps_ = 0;
};

// Draws a key for each seed that the node's subgraphs have.
void DrawKeysFor(const Node& node, GraphBuilder& builder, std::map<Seed, Value>& keys) {
  for (const auto& [name, subgraph] : node.Subgraphs()) {
    for (const Node& inner : subgraph->nodes) DrawKeysFor(inner, builder, keys);
  }
  if (node.op->name != "Draw" || keys.contains(node.Get<Seed>("seed"))) return;
  const Seed& seed = node.Get<Seed>("seed");
  // Two halves of each word, since a model in float32 should need no float64.
  const Value uniform = RandomUniform(builder.Vector({2, 2}), kFloat32,
                                      seed.empty() ? std::nullopt : std::optional(seed[0]));
  const Value halves = Cast(uniform * 0x1p16, kInt32);
  const auto half = [&](int which) { return Gather(halves, builder.Scalar(which, kInt64)); };
  keys[seed] = (half(0) - 0x1p15) * 0x1p16 + half(1);
}

}  // namespace

absl::StatusOr<Graph> WithRepeatableControlFlow(Graph graph) {
  const auto needs_keys = [](const Node& node) {
    return node.op->control != nullptr && Draws(node);
  };
  if (std::ranges::none_of(graph.nodes, needs_keys)) return graph;
  return Rewrite(graph, [&](GraphBuilder& builder, Node node) {
    if (!needs_keys(node)) return builder.Add(std::move(node));
    std::map<Seed, Value> keys;
    DrawKeysFor(node, builder, keys);
    return DrawKeyer(builder, [&](const Seed& seed) { return keys.at(seed); }).Keyed(node);
  });
}

absl::StatusOr<Graph> WithRandomKey(Graph graph) {
  if (std::ranges::none_of(graph.nodes, Draws)) return graph;
  COFACTOR_ASSIGN_OR_RETURN(graph, WithRepeatableControlFlow(std::move(graph)));
  const auto position = graph.inputs.size();
  graph.inputs.push_back({static_cast<ValueId>(graph.values.size())});
  graph.values.push_back({.name = std::string(kRandomKeyInput), .type = {kInt32, Dims{2, 2}}});
  std::optional<DrawKeyer> keyer;
  return Rewrite(graph, [&](GraphBuilder& builder, const Node& node) {
    if (!keyer) {
      keyer.emplace(builder, [&builder, position](const Seed& seed) {
        const Value rows = builder[builder.graph().inputs[position].value];
        const Value key = Gather(rows, builder.Scalar(seed.empty() ? 0 : 1, kInt64));
        if (seed.empty()) return key;
        return key + DrawKeyer::WordsOf(builder, Scramble(std::bit_cast<uint64_t>(seed[0])));
      });
    }
    return keyer->Keyed(node);
  });
}

}  // namespace cofactor
