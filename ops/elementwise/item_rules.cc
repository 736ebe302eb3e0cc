// Elementwise nodes and reductions. Integers are left out, since they do not fit a float: only an
// int32 is taken, where it is compared with small constants, as `info` is.
#include <cmath>

#include "cofactor/ops/elementwise/functions.h"
#include "cofactor/ops/fusion/ir/symbol.h"
#include "cofactor/ops/fusion/partition/node_work.h"
#include "cofactor/ops/reduce/reduce.h"

namespace cofactor::fusion {
namespace {

using BlockRecorder = decltype(NodeForm::record);

// The operators that `functions` computes on real numbers alone, which a region can call.
struct CallableFunctions {
  template <class T, class Function, class... In>
  void Add() {
    if (std::is_same_v<decltype(Function::Apply(In()...)), T> && sizeof...(In) <= 2 &&
        (std::is_same_v<In, T> && ...))
      found = found || name == Function::kName;
  }

  std::string_view name;
  bool found = false;
};

BlockRecorder OnReals(const std::string& op) {
  using enum ScalarOp;
  const auto recording = [](const auto& function) -> BlockRecorder {
    return [=](const Blocks& in, std::vector<ScalarIds>& out) {
      const auto at = [&](size_t i) { return i < in.size() ? in[i][0] : -1; };
      out[0].push_back(function(Recorder::Current(), at(0), at(1)));
    };
  };
  for (const auto& [name, own] : {std::pair("Add", kAdd),
                                  {"Sub", kSub},
                                  {"Mul", kMul},
                                  {"Div", kDiv},
                                  {"Neg", kNeg},
                                  {"Abs", kAbs},
                                  {"Sqrt", kSqrt},
                                  {"And", kMul}}) {
    if (op == name)
      return recording([own](Recorder& r, ScalarId a, ScalarId b) { return r.Emit(own, a, b); });
  }
  if (op == "Less" || op == "Greater" || op == "Equal") {
    return recording([op](Recorder& r, ScalarId a, ScalarId b) {
      if (op == "Greater") std::swap(a, b);
      return r.Emit(op == "Equal" ? kIfEqual : kIfLess, a, b, r.Constant(1), r.Constant(0));
    });
  }
  if (op == "Relu") {
    return recording([](Recorder& r, ScalarId a, ScalarId) {
      return r.Emit(kIfLess, a, r.Constant(0), r.Constant(0), a);
    });
  }
  if (op == "Not" || op == "Or") {
    return recording([](Recorder& r, ScalarId a, ScalarId b) {
      return r.Emit(kIfEqual, a, r.Constant(0), b < 0 ? r.Constant(1) : b,
                    r.Constant(b < 0 ? 0 : 1));
    });
  }
  CallableFunctions callable{op};
  functions::ListFor<float>(callable);
  if (!callable.found) return {};
  return recording([op](Recorder& r, ScalarId a, ScalarId b) { return r.Call(op, a, b); });
}

// As functions::of_complex::Quotient.
template <class R>
scalar::Complex<R> Quotient(scalar::Complex<R> a, scalar::Complex<R> b) {
  const auto infinite = scalar::LargerPart(b) == R(INFINITY);
  return IfThenElse(b.im == R(0), a / b.re, IfThenElse(infinite, a * R(0), a / b));
}

template <class Z>
BlockRecorder OnComplex(const std::string& op) {
  const auto recording = [](const auto& function) -> BlockRecorder {
    return [=](const Blocks& in, std::vector<ScalarIds>& out) {
      AppendLane(function(AsLanes<Z>(in.front())[0], AsLanes<Z>(in.back())[0]), out[0]);
    };
  };
  if (op == "Add") return recording([](Z a, Z b) { return a + b; });
  if (op == "Sub") return recording([](Z a, Z b) { return a - b; });
  if (op == "Mul") return recording([](Z a, Z b) { return a * b; });
  if (op == "Div") return recording([](Z a, Z b) { return Quotient(a, b); });
  if (op == "Neg") return recording([](Z a, Z) { return Neg(a); });
  if (op == "Conj") return recording([](Z a, Z) { return Conj(a); });
  if (op == "Real") return recording([](Z a, Z) { return a.re; });
  if (op == "Imag") return recording([](Z a, Z) { return a.im; });
  return {};
}

void RecordWhere(const Blocks& in, std::vector<ScalarIds>& out) {
  Recorder& r = Recorder::Current();
  for (size_t part = 0; part < in[1].size(); ++part)
    out[0].push_back(r.Emit(ScalarOp::kIfEqual, in[0][0], r.Constant(0), in[2][part], in[1][part]));
}

// Expand, Complex, and a Cast that keeps the precision: the parts in turn, and then zeros.
BlockRecorder Repacking(DType result) {
  return [parts = static_cast<size_t>(PartsIn(result))](const Blocks& in,
                                                        std::vector<ScalarIds>& out) {
    const size_t end = out[0].size() + parts;
    for (const auto block : in) out[0].insert(out[0].end(), block.begin(), block.end());
    out[0].resize(end, Recorder::Current().Constant(0));
  };
}

bool IsSmallConstant(const Graph& graph, ValueId id) {
  return graph[id].constant.defined() &&
         std::ranges::all_of(ConstantInts(graph, id),
                             [](int64_t x) { return std::abs(x) < 1 << 23; });
}

BlockRecorder ElementwiseRecorder(const Graph& graph, const Node& node) {
  const std::string& op = node.op->name;
  const DType dtype = graph.ElementType(node);
  const DType result = graph[node.outputs[0]].type.dtype;
  if (dtype == kInt32) {
    const bool compares =
        result == kBool && node.inputs.size() == 2 && IsSmallConstant(graph, node.inputs[1]);
    return compares ? OnReals(op) : BlockRecorder();
  }
  if (op == "Where") return RecordWhere;
  if (op == "Expand" || op == "Complex" || (op == "Cast" && kInexactTypes.Has(result)))
    return Repacking(result);
  if (dtype == kComplex64) return OnComplex<scalar::Complex<Symbol<float>>>(op);
  return dtype == kComplex128 ? OnComplex<scalar::Complex<Symbol<double>>>(op) : OnReals(op);
}

std::optional<NodeForm> Reduction(const Graph& graph, const Node& node, bool by_columns) {
  const std::map<std::string_view, const char*> steps = {
      {"ReduceSum", "Add"}, {"ReduceProd", "Mul"}, {"ReduceMax", "Max"}, {"ReduceMin", "Min"}};
  const auto step = steps.find(node.op->name);
  if (step == steps.end() || !kFloatTypes.Has(graph.ElementType(node))) return {};
  const Shape shape = KnownShapeOf(graph, node.inputs[0]);
  const std::vector<int> axes =
      *ReducedAxes(node, ConstantInts(graph, node.inputs[1]), shape.size());
  const int outer_rank = axes.empty() ? static_cast<int>(shape.size()) : axes.front();
  const int64_t block_end = by_columns && !axes.empty() ? axes.back() + 1 : std::ssize(shape);
  const int64_t columns = Product(std::span(shape).subspan(block_end));
  Shape outer(shape.begin(), shape.begin() + outer_rank);
  const Shape block(shape.begin() + outer_rank, shape.begin() + block_end);
  if (by_columns && (columns == 1 || std::ssize(axes) < std::ssize(block))) return {};
  if (by_columns) outer.push_back(columns);
  Shape kept = block;
  for (const int axis : axes) kept[axis - outer_rank] = 1;
  const auto record = [=, combine = OnReals(step->second)](const Blocks& in,
                                                           std::vector<ScalarIds>& out) {
    std::vector<ScalarIds> terms(Product(kept));
    for (size_t e = 0; e < in[0].size(); ++e)
      terms[BroadcastOffset(static_cast<int64_t>(e), block, kept)].push_back(in[0][e]);
    // In pairs, so that rounding grows only with the logarithm of their number.
    for (const ScalarIds& own : terms) {
      std::vector<ScalarIds> queue = {own};
      for (size_t next = 0; next + 1 < queue[0].size(); next += 2) {
        const std::array pair = {queue[0][next], queue[0][next + 1]};
        combine({std::span(pair).first(1), std::span(pair).last(1)}, queue);
      }
      out[0].push_back(queue[0].back());
    }
  };
  return NodeForm{.outer = outer,
                  .operands = {{node.inputs[0], outer, columns}},
                  .cost = Product(block),
                  .record = record};
}

}  // namespace

std::optional<NodeForm> ElementwiseForm(const Graph& graph, const Node& node) {
  NodeForm form{.outer = KnownShapeOf(graph, node.outputs[0]),
                .record = ElementwiseRecorder(graph, node)};
  if (!form.record) return {};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.op->input(i).by_value) continue;
    form.operands.push_back(
        {node.inputs[i], WithRank(KnownShapeOf(graph, node.inputs[i]), form.outer.size())});
  }
  form.is_flat = !kComplexTypes.Has(graph[node.outputs[0]].type.dtype) &&
                 std::ranges::all_of(form.operands, [&](const NodeForm::Operand& operand) {
                   return !kComplexTypes.Has(graph[operand.value].type.dtype) &&
                          (operand.outer == form.outer || Product(operand.outer) == 1);
                 });
  return form;
}

std::optional<NodeForm> ReductionForm(const Graph& graph, const Node& node) {
  return Reduction(graph, node, false);
}

std::optional<NodeForm> ReductionByColumns(const Graph& graph, const Node& node) {
  return Reduction(graph, node, true);
}

}  // namespace cofactor::fusion
