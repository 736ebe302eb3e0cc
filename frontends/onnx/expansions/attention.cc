#include "cofactor/frontends/onnx/expansions/expansion.h"
#include "cofactor/ops/reduce/reduce.h"

namespace cofactor {
namespace {

// From [batch, sequence, heads·size] to [batch, heads, sequence, size].
absl::StatusOr<Value> SplitHeads(const Call& c, Value x, const char* heads_attribute) {
  if (x.rank() != c[0].rank()) return Invalid("the inputs differ in rank");
  if (x.rank() == 4) return x;
  if (c.Int(heads_attribute) < 1) return Invalid("inputs of rank 3 need ", heads_attribute);
  const Value heads = c.Size(c.Int(heads_attribute));
  return Transpose(Reshape(x, Concat({ShapeOf(x, 0, 2), heads, SizeAlong(x, 2) / heads}, 0)),
                   {0, 2, 1, 3});
}

Value MergeHeads(const Call& c, Value y) {
  if (c[0].rank() == 4) return y;
  const Value by_position = Transpose(y, {0, 2, 1, 3});
  return Reshape(by_position,
                 Concat({ShapeOf(by_position, 0, 2), ElementCount(by_position, 2)}, 0));
}

// The product of each head of `a` with the head of `b` that its group shares.
Value GroupedProduct(Value a, Value b) {
  const Value groups = SizeAlong(b, 1);
  const Value heads = SizeAlong(a, 1);
  a = RequireEqual(a, heads / groups * groups, heads,
                   "the heads of K and V do not divide those of Q");
  const Value stacked = Reshape(
      a, Concat({SizeAlong(a, 0), groups, heads / groups * SizeAlong(a, 2), SizeAlong(a, 3)}, 0));
  return Reshape(MatMul(stacked, b), Concat({ShapeOf(a, 0, 3), SizeAlong(b, 3)}, 0));
}

// Scores are [batch, heads, queries, keys]. A mask may be shorter than the keys.
Value MaskScores(const Call& c, Value scores) {
  const Value key = Iota(SizeAlong(scores, 3));
  if (Value mask = c[3]) {
    if (mask.dtype() == kBool) mask = Where(mask, 0, ScalarLike(scores, -INFINITY));
    const Value pads =
        Concat({c.Size(0), Maximum(SizeAlong(scores, 3) - SizeAlong(mask, -1), 0)}, 0);
    scores = scores + Apply("Pad", {Cast(mask, scores.dtype()), pads, ScalarLike(scores, -INFINITY),
                                    c.Size(-1)});
  }
  // A query lies behind the keys of the past, or of a cache that holds the queries' own keys too.
  Value query = Unsqueeze(Iota(SizeAlong(scores, 2)), {1});
  if (c[4]) query = query + SizeAlong(c[4], 2);
  if (c[6] && !c[4]) query = query + WithTrailingAxes(c[6], 3) - SizeAlong(scores, 2);
  const int64_t ahead = c.Flag("is_causal") ? 0 : c.Int("right_window_size");
  if (ahead >= 0)
    scores = Where(Greater(key - query, static_cast<double>(ahead)), -INFINITY, scores);
  if (const int64_t behind = c.Int("left_window_size"); behind >= 0)
    scores = Where(Greater(query - key, static_cast<double>(behind)), -INFINITY, scores);
  return c[6] ? Where(Less(key, WithTrailingAxes(c[6], 3)), scores, -INFINITY) : scores;
}

Expanded Attention(const Call& c) {
  const int64_t shown_stage = c.Int("qk_matmul_output_mode");
  if (shown_stage < 0 || shown_stage > 3) return Invalid("qk_matmul_output_mode must be 0 to 3");
  COFACTOR_ASSIGN_OR_RETURN(const Value q, SplitHeads(c, c[0], "q_num_heads"));
  COFACTOR_ASSIGN_OR_RETURN(Value k, SplitHeads(c, c[1], "kv_num_heads"));
  COFACTOR_ASSIGN_OR_RETURN(Value v, SplitHeads(c, c[2], "kv_num_heads"));
  if (c[4]) k = Concat({c[4], k}, 2);
  if (c[5]) v = Concat({c[5], v}, 2);
  const Value scaled =
      c.Has("scale") ? q * c.Float("scale") : q / Sqrt(Cast(SizeAlong(q, 3), q.dtype()));
  const Value scores = GroupedProduct(scaled, Transpose(k, {0, 1, 3, 2}));
  const double cap = c.Float("softcap");
  const Value capped = cap > 0 ? Tanh(scores / cap) * cap : scores;
  const Value masked = MaskScores(c, capped);
  // Any precision but float64 is met by that of the scores.
  const auto softmax = [&](Value x) {
    return Cast(Softmax(c.Int("softmax_precision") == kFloat64 ? Cast(x, kFloat64) : x), q.dtype());
  };
  // A query that sees no key gets zeros. A causal one always sees the first.
  const Value sees_nothing = Equal(Max(masked, {-1}, true), -INFINITY);
  const Value weights = c[3] || c[6] || c.Int("left_window_size") >= 0
                            ? Where(sees_nothing, 0, softmax(Where(sees_nothing, 0, masked)))
                            : softmax(masked);
  const auto like_input = [&](Value x, size_t i) { return Cast(x, c.node.inputs[i].dtype()); };
  const std::array stages = {scores, capped, masked, weights};
  return std::vector{MergeHeads(c, Cast(GroupedProduct(Cast(weights, v.dtype()), v), q.dtype())),
                     like_input(k, 1), like_input(v, 2), like_input(stages[shown_stage], 0)};
}

// Turns the first elements of each head in pairs: neighbours, or one from each half.
Expanded RotaryEmbedding(const Call& c) {
  COFACTOR_ASSIGN_OR_RETURN(const Value x, SplitHeads(c, c[0], "num_heads"));
  const int64_t stated = c.Int("rotary_embedding_dim");
  const Value turned = stated != 0 ? c.Size(stated) : SizeAlong(x, 3);
  const Value half = turned / 2;
  const int64_t axis = c.Flag("interleaved") ? -1 : -2;
  const auto table = [&](Value cache) {
    cache = RequireEqual(cache, SizeAlong(cache, -1) * 2, turned,
                         "a cache must be half as wide as what is rotated");
    return Unsqueeze(Unsqueeze(c[3] ? Gather(cache, c[3]) : cache, {1}), {axis});
  };
  const Value lead = ShapeOf(x, 0, 3);
  const Value pair_shape =
      axis == -1 ? Concat({lead, half, c.Size(2)}, 0) : Concat({lead, c.Size(2), half}, 0);
  const Value pairs = Reshape(Slice(x, 3, c.Size(0), turned), pair_shape);
  const Value a = Slice(pairs, axis, 0, 1);
  const Value b = Slice(pairs, axis, 1, 2);
  const Value cos = table(c[1]);
  const Value sin = table(c[2]);
  const Value rotated =
      Reshape(Concat({cos * a - sin * b, sin * a + cos * b}, axis), Concat({lead, turned}, 0));
  return MergeHeads(c,
                    stated == 0 ? rotated : Concat({rotated, Slice(x, 3, stated, INT64_MAX)}, 3));
}

}  // namespace

Expansions AttentionExpansions() {
  const Attributes attention = {{"is_causal", 0},         {"kv_num_heads", 0},
                                {"q_num_heads", 0},       {"qk_matmul_output_mode", 0},
                                {"scale", 0.0},           {"softcap", 0.0},
                                {"softmax_precision", 0}, {"left_window_size", -1},
                                {"right_window_size", -1}};
  const Attributes rotary = {{"interleaved", 0}, {"num_heads", 0}, {"rotary_embedding_dim", 0}};
  return {{"Attention", kFloatTypes, {3, 7}, attention, Attention, Bounds{3, 4}},
          {"RotaryEmbedding", kFloatTypes, {3, 4}, rotary, RotaryEmbedding, Bounds{3, 4}}};
}

}  // namespace cofactor
