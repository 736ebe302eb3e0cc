#include "cofactor/ops/matmul/einsum.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

template <class Predicate>
std::string Those(std::string_view labels, Predicate keep) {
  std::string kept;
  std::ranges::copy_if(labels, std::back_inserter(kept), keep);
  return kept;
}

std::string Shared(std::string_view labels, std::string_view others) {
  return Those(labels, [&](char label) { return absl::StrContains(others, label); });
}

std::string Without(std::string_view labels, std::string_view others) {
  return Those(labels, [&](char label) { return !absl::StrContains(others, label); });
}

// A value of known shape, with a letter for each axis.
struct Term {
  int64_t SizeOf(std::string_view some) const {
    int64_t size = 1;
    for (const char label : some)
      size *= value.dim(static_cast<int>(labels.find(label))).size.value_or(1);
    return size;
  }

  Shape ShapeFor(std::string_view some) const {
    Shape shape;
    for (const char& label : some) shape.push_back(SizeOf({&label, 1}));
    return shape;
  }

  Value InOrder(std::string_view order) const {
    Ints permutation;
    for (const char label : order) permutation.push_back(static_cast<int64_t>(labels.find(label)));
    return order == labels ? value : Transpose(value, permutation);
  }

  // As a stack of matrices. The product absorbs a transpose, so that moves no element.
  Value AsMatrices(const std::string& batch, const std::string& rows,
                   const std::string& columns) const {
    if (labels == batch + columns + rows)
      return MatrixTranspose(Reshape(value, Shape{SizeOf(batch), SizeOf(columns), SizeOf(rows)}));
    return Reshape(InOrder(batch + rows + columns),
                   Shape{SizeOf(batch), SizeOf(rows), SizeOf(columns)});
  }

  // Drops the axes of size 1, which is all that broadcasting needs.
  void DropUnitAxes() {
    Shape shape = value.shape();
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (shape[axis] != 1) continue;
      shape.erase(shape.begin() + axis);
      labels.erase(axis, 1);
    }
    value = Reshape(value, shape);
  }

  // Where a letter repeats: the diagonal of an n×n matrix is every (n+1)-th of its elements.
  void TakeDiagonals() {
    for (size_t first = 0; first < labels.size();) {
      const char label = labels[first];
      const size_t second = labels.find(label, first + 1);
      if (second == std::string::npos) {
        ++first;
        continue;
      }
      const Shape shape = value.shape();
      const int64_t n = SizeOf({&label, 1});
      Ints permutation;
      Shape flattened;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (axis == first || axis == second) continue;
        permutation.push_back(static_cast<int64_t>(axis));
        flattened.push_back(shape[axis]);
      }
      permutation.insert(permutation.end(),
                         {static_cast<int64_t>(first), static_cast<int64_t>(second)});
      flattened.push_back(n * n);
      value = Slice(Reshape(Transpose(value, permutation), flattened), -1, 0, n * n, n + 1);
      labels.erase(second, 1).erase(first, 1).push_back(label);
    }
  }

  void SumAllBut(std::string_view needed) {
    Ints axes;
    for (const char label : Without(labels, needed))
      axes.push_back(static_cast<int64_t>(labels.find(label)));
    if (!axes.empty()) *this = {Sum(value, axes), Shared(labels, needed)};
  }

  Value value;
  std::string labels;
};

Term Contract(Term a, Term b, const std::string& needed) {
  a.SumAllBut(needed + b.labels);
  b.SumAllBut(needed + a.labels);
  // Small products keep the first axis of the result in front, where fusion looks for the batch.
  // The operand that lacks it is then the same for each.
  constexpr int64_t kSmallProduct = 4096;
  for (const auto [has, lacks] : {std::pair(&b, &a), {&a, &b}}) {
    if (needed.empty() || !has->labels.starts_with(needed[0]) ||
        absl::StrContains(lacks->labels, needed[0]) ||
        (has == &a && Shared(Shared(a.labels, b.labels), needed).empty()) ||
        has->SizeOf(has->labels.substr(1)) * lacks->SizeOf(Without(lacks->labels, has->labels)) >
            kSmallProduct)
      continue;
    Shape shape = lacks->value.shape();
    shape.insert(shape.begin(), has->value.shape()[0]);
    *lacks = {Expand(lacks->value, lacks->value.builder().Vector(shape)),
              needed[0] + lacks->labels};
  }
  const std::string batch = Shared(Shared(a.labels, b.labels), needed);
  const std::string summed = Without(a.labels, needed);
  const std::string rows = Without(a.labels, b.labels);
  const std::string columns = Without(b.labels, a.labels);
  const Value product =
      MatMul(a.AsMatrices(batch, rows, summed), b.AsMatrices(batch, summed, columns));
  Shape shape = a.ShapeFor(batch + rows);
  std::ranges::copy(b.ShapeFor(columns), std::back_inserter(shape));
  return {Reshape(product, shape), batch + rows + columns};
}

}  // namespace

absl::StatusOr<EinsumEquation> EinsumEquation::Parse(std::string_view text,
                                                     const std::vector<int>& ranks) {
  const auto refuse = [&](const auto&... why) {
    return Invalid("the equation \"", text, "\" ", why...);
  };
  const std::string compact = Without(text, " ");
  const std::vector<std::string> sides = absl::StrSplit(compact, absl::MaxSplits("->", 1));
  EinsumEquation equation{absl::StrSplit(sides[0], ',')};
  if (equation.inputs.size() != ranks.size()) {
    return refuse("has ", equation.inputs.size(), " terms for ", ranks.size(), " inputs");
  }
  // An ellipsis becomes letters that the equation does not use, aligned on the right.
  const std::string spare = Without(kLetters, compact);
  const auto spell_out = [&](std::string& term, size_t count) {
    const size_t at = term.find(kEllipsis);
    if (at != std::string::npos)
      term.replace(at, kEllipsis.size(), spare, spare.size() - count, count);
    return Without(term, kLetters).empty();
  };
  size_t widest = 0;
  for (size_t i = 0; i < ranks.size(); ++i) {
    std::string& term = equation.inputs[i];
    const auto missing = ranks[i] - std::ranges::count_if(term, absl::ascii_isalpha);
    const size_t count = std::clamp<int64_t>(missing, 0, std::ssize(spare));
    if (!spell_out(term, count)) return refuse("is malformed");
    if (std::ssize(term) != ranks[i])
      return refuse("does not fit input ", i, ", which has rank ", ranks[i]);
    widest = std::max(widest, count);
  }
  const std::string all = absl::StrJoin(equation.inputs, "");
  equation.output =
      sides.size() == 2 ? sides[1] : absl::StrCat(kEllipsis, Those(kLetters, [&](char label) {
                                                    return std::ranges::count(compact, label) == 1;
                                                  }));
  if (!spell_out(equation.output, widest)) return refuse("is malformed");
  for (const char label : equation.output) {
    if (!absl::StrContains(all, label) || std::ranges::count(equation.output, label) > 1) {
      return refuse("has an output letter that repeats or that no input has");
    }
  }
  return equation;
}

EinsumEquation EinsumEquation::Of(const Node& node, const std::vector<Value>& inputs) {
  std::vector<int> ranks(inputs.size());
  std::ranges::transform(inputs, ranks.begin(), &Value::rank);
  return *Parse(node.Get<std::string>("equation"), ranks);
}

absl::Status EinsumRule(ShapeContext& context) {
  std::vector<int> ranks(context.num_inputs());
  for (size_t i = 0; i < ranks.size(); ++i) ranks[i] = static_cast<int>(context.dims(i).size());
  COFACTOR_ASSIGN_OR_RETURN(
      const auto equation,
      EinsumEquation::Parse(context.node().Get<std::string>("equation"), ranks));
  std::map<char, Dims> sizes;
  for (size_t i = 0; i < ranks.size(); ++i) {
    const std::string& term = equation.inputs[i];
    for (size_t axis = 0; axis < term.size(); ++axis) {
      const Dim& dim = context.dims(i)[axis];
      const auto merged = Broadcast(sizes[term[axis]], {dim});
      if (!merged.ok() || dim.Contradicts(context.dims(i)[term.find(term[axis])])) {
        return Invalid("axis ", axis, " of input ", i,
                       " differs in size from another with its letter");
      }
      sizes[term[axis]] = *merged;
    }
  }
  Dims dims;
  for (const char label : equation.output) dims.push_back(sizes[label][0]);
  return context.SetDims(dims);
}

std::vector<Value> LowerEinsum(const Replacement& r) {
  const EinsumEquation equation = EinsumEquation::Of(r.node, r.inputs);
  Term result;
  for (size_t i = 0; i < r.inputs.size(); ++i) {
    Term term{r.inputs[i], equation.inputs[i]};
    term.DropUnitAxes();
    term.TakeDiagonals();
    const std::string needed =
        equation.output + absl::StrJoin(std::span(equation.inputs).subspan(i + 1), "");
    result = i == 0 ? term : Contract(result, term, needed);
  }
  result.SumAllBut(equation.output);
  return {
      Reshape(result.InOrder(Shared(equation.output, result.labels)), *r.outputs[0].type.shape())};
}

}  // namespace cofactor
