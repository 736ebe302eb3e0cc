#include "cofactor/ops/control/any_rank.h"

#include "cofactor/ops/control/control.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

constexpr int kMaxGuessedRank = 6;

std::vector<Value> Guess(const std::vector<Value>& values, const GraphBuilder::Body& body,
                         int guesses_left) {
  const auto unknown = std::ranges::find_if(values, [](Value x) { return x && x.rank() < 0; });
  if (unknown == values.end() || guesses_left == 0) return body(values);
  const Value x = *unknown;
  GraphBuilder& builder = x.builder();
  if (builder.Try([&] { body(values); }).ok()) return body(values);

  const auto has_rank = [&](int rank) { return Equal(ShapeOf(ShapeOf(x)), rank); };
  const auto at_rank = [&](int rank) {
    std::vector<Value> ranked = values;
    const Value shape = Require(ShapeOf(x), has_rank(rank),
                                absl::StrCat("the rank of \"", x.info().name, "\" is unsuitable"));
    ranked[unknown - values.begin()] = Reshape(x, Reshape(shape, Shape{rank}));
    return Guess(ranked, body, guesses_left - 1);
  };
  Branch accepted;
  for (int rank = kMaxGuessedRank; rank >= 0; --rank) {
    const Branch own = [&, rank] { return at_rank(rank); };
    if (!builder.Try(own).ok()) continue;
    accepted =
        accepted ? [&, rank, own, accepted] { return If(has_rank(rank), own, accepted); } : own;
  }
  return accepted ? accepted() : body(values);
}

}  // namespace

std::vector<Value> ForAnyRank(const std::vector<Value>& values, const GraphBuilder::Body& body) {
  return Guess(values, body, 2);
}

}  // namespace cofactor
