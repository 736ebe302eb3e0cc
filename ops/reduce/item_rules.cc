#include "cofactor/ops/batch.h"
#include "cofactor/ops/fusion/ir/symbol.h"
#include "cofactor/ops/reduce/kernel.h"
#include "cofactor/ops/reduce/reduce.h"

namespace cofactor {
namespace {

using fusion::Number;
using fusion::Numbers;

std::vector<int> AxesOf(const NodeView& view) {
  return *ReducedAxes(view.node(), view.ints(1), view.rank(0));
}

// In pairs, so that rounding grows only with the logarithm of the number of terms.
Number Combine(const std::string& step, Numbers queue) {
  for (size_t next = 0; next + 1 < queue.size(); next += 2) {
    const Number a = queue[next];
    const Number b = queue[next + 1];
    if (step == "Add") {
      queue.push_back(a + b);
    } else {
      queue.push_back(step == "Mul" ? a * b : Call(step, a, b));
    }
  }
  return queue.back();
}

// Reduces an array of `shape` to one of `kept`, which has 1 for each axis that is reduced.
ItemCode Reduce(const std::string& step, const Shape& shape, const Shape& kept, int64_t parts) {
  const auto formula = [=](const std::vector<Numbers>& in) {
    std::vector<Numbers> terms(Product(kept));
    for (int64_t e = 0; e < std::ssize(in[0]); ++e)
      terms[BroadcastOffset(e, shape, kept)].push_back(in[0][e]);
    Numbers out;
    for (const Numbers& own : terms) out.push_back(Combine(step, own));
    return out;
  };
  return {fusion::Formula(formula), Product(shape), parts};
}

}  // namespace

ItemRanks ReductionBatch(const NodeView& view) {
  const std::vector<int> axes = AxesOf(view);
  return LeadingAxes(view, axes.empty() ? view.rank(0) : axes.front());
}

ItemRule ReductionWork(const std::string& step) {
  return [step](const NodeView& view) -> std::optional<ItemWork> {
    if (!kFloatTypes.Has(view.dtype())) return {};
    const Shape shape = view.shape(0);
    const std::vector<int> axes = AxesOf(view);
    const Shape item(shape.end() - ReductionBatch(view).inputs[0], shape.end());
    Shape kept = item;
    for (const int axis : axes) kept[axis - axes.front()] = 1;
    ItemWork work{Reduce(step, item, kept, 1)};
    // If the reduced axes are neighbours, the item is a matrix whose columns are reduced.
    if (const int64_t columns = Product(kept);
        columns > 1 && axes.back() - axes.front() + 1 == std::ssize(axes))
      work.by_columns = Reduce(step, {Product(item) / columns}, {1}, columns);
    return work;
  };
}

}  // namespace cofactor
