#include "cofactor/autograd/padded_terms.h"

#include "cofactor/ops/control/any_item.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {

bool PaddedTerms::Take(Value term) {
  GraphBuilder& builder = term.builder();
  const Graph& graph = builder.graph();
  const Node* const pad = MadeBy(graph, BehindAliases(graph, term.id()), "Pad");
  if (pad == nullptr) return false;
  const NodeView view(graph, *pad);
  const std::optional<Dims>& dims = view.output().type.dims;
  if (!dims || term.rank() < 0 || !SameDims(*dims, *term.info().type.dims) || view.has(2) ||
      pad->Get<std::string>("mode") != "constant" || !view.input(1).constant.defined() ||
      !view.has(3) || !view.input(3).constant.defined() || view.ints(3).size() != 1)
    return false;
  const int axis = *NormalizeAxis(view.ints(3)[0], dims->size());
  const Shape pads = view.ints(1);
  if (!(*dims)[axis].size || std::min(pads[0], pads[1]) < 0) return false;
  sizes_[axis] = *(*dims)[axis].size;
  const Value part = builder[pad->inputs[0]];
  Value& sum = parts_[{axis, pads[0], pads[1]}];
  sum = sum ? sum + part : part;
  return true;
}

Value PaddedTerms::Sum() {
  // Parts that overlap go into different rows.
  struct Row {
    int64_t axis;
    int64_t end;
    std::vector<Value> parts;
  };
  std::vector<Row> rows;
  const auto padded = [](Value x, int64_t axis, int64_t before, int64_t after) {
    return before + after == 0 ? x : PadAxis(x, axis, before, after);
  };
  for (const auto& [place, part] : std::exchange(parts_, {})) {
    const auto [axis, before, after] = place;
    auto row =
        std::ranges::find_if(rows, [&](const Row& r) { return r.axis == axis && r.end <= before; });
    if (row == rows.end()) row = rows.insert(row, {axis, 0, {}});
    row->parts.push_back(padded(part, axis, before - row->end, 0));
    row->end = sizes_[axis] - after;
  }
  Value sum;
  for (const auto& [axis, end, parts] : rows) {
    const Value whole =
        padded(parts.size() == 1 ? parts[0] : Concat(parts, axis), axis, 0, sizes_[axis] - end);
    sum = sum ? sum + whole : whole;
  }
  return sum;
}

}  // namespace cofactor
