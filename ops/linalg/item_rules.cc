// Products, and the factorisations whose steps do not depend on the data.
#include "cofactor/ops/batch.h"
#include "cofactor/ops/fusion/ir/symbol.h"
#include "cofactor/ops/fusion/partition/node_work.h"
#include "cofactor/ops/linalg/decomposition/lanes/decomposition-inl.h"
#include "cofactor/ops/linalg/elimination/lanes/lu_task-inl.h"
#include "cofactor/ops/linalg/elimination/lu_kernel.h"
#include "cofactor/ops/matmul/kernel.h"

namespace cofactor::fusion {
namespace {

using scalar::View;

struct ProductBlock {
  template <class V>
  void Record(const Blocks& in, ScalarIds& out) const {
    std::vector<V> left = AsLanes<V>(in[0]);
    std::vector<V> right = AsLanes<V>(in[1]);
    const View<V> a = transposed_a ? View<V>{left.data(), 1, m} : View<V>{left.data(), k};
    const View<V> b = transposed_b ? View<V>{right.data(), 1, k} : View<V>{right.data(), n};
    for (int i = 0; i < m; ++i) {
      for (int j = 0; j < n; ++j) {
        V sum = a(i, 0) * b(0, j);
        for (int l = 1; l < k; ++l) sum = MulAdd(a(i, l), b(l, j), sum);
        AppendLane(sum, out);
      }
    }
  }

  int64_t m, n, k;
  bool transposed_a, transposed_b;
};

template <class V>
void AppendAll(const std::vector<V>& lanes, ScalarIds& out) {
  for (const V lane : lanes) AppendLane(lane, out);
}

struct EliminationBlock {
  template <LuTask kTask, class V>
  void Record(const Blocks& in, std::vector<ScalarIds>& out) const {
    using R = scalar::RealOf<V>;
    std::vector<V> a = AsLanes<V>(in[0]);
    std::vector<V> b =
        HasRightHandSide(kTask) ? AsLanes<V>(in.back()) : std::vector<V>(std::max(n * k, 2));
    std::vector<R> pivots = kTask == LuTask::kLuSolve ? AsLanes<R>(in[1]) : std::vector<R>(n);
    for (int i = 0; kTask == LuTask::kLuSolve && i < n; ++i) {
      Check(IfThenElse(pivots[i] < R(1), R(1), IfThenElse(pivots[i] > R(n), R(1), R(0))));
      pivots[i] = pivots[i] - R(1);
    }
    std::vector<V> column(n);
    std::vector<R> exponents(n);
    const View<V> b_view = options.rhs_transposed ? View<V>{b.data(), 1, n} : View<V>{b.data(), k};
    const R info = scalar::RunLuTask<kTask, V>(
        {m, n, k, {a.data(), n}, b_view, pivots.data(), column.data(), exponents.data()}, options);

    if (kTask == LuTask::kDeterminant) {
      AppendLane(b[0], out[0]);
      if (options.logarithm) AppendLane(scalar::Re(b[1]), out[1]);
      return;
    }
    if (!ReplacesMatrix(kTask)) b.resize(static_cast<size_t>(n) * k);
    AppendAll(ReplacesMatrix(kTask) ? a : b, out[0]);
    for (int i = 0; kTask == LuTask::kFactor && i < std::min(m, n); ++i)
      AppendLane(pivots[i] + R(1), out[1]);
    if (kTask != LuTask::kCofactor) AppendLane(info, out.back());
    if (check) Check(IfThenElse(info > R(0), R(1), R(0)));
  }

  static void Check(auto failed) { Recorder::Current().Emit(ScalarOp::kCheck, failed.id); }

  int m, n, k;
  LuOptions options;
  bool check;
};

template <class V>
void RecordQr(const DecompositionShape& shape, const Blocks& in, std::vector<ScalarIds>& out) {
  const std::vector<V> a = AsLanes<V>(in[0]);
  std::vector<V> q(shape.LeftElements());
  std::vector<V> r(shape.RightElements());
  std::vector<V> work(shape.WorkElements());
  const scalar::DecompositionSteps<Decomposition::kQr, V> steps{
      shape, {shape, work.data(), 1, 0, false}, {a.data(), q.data(), nullptr, r.data()}};
  scalar::Decomposer<Decomposition::kQr, V>(steps).Run();
  AppendAll(q, out[0]);
  AppendAll(r, out[1]);
}

int64_t RealMultiplications(DType dtype) { return kComplexTypes.Has(dtype) ? 4 : 1; }

std::optional<NodeForm> MatrixProduct(const Graph& graph, const Node& node, bool by_columns) {
  const DType dtype = graph.ElementType(node);
  if (std::ranges::count(kProductOps, node.op->name) == 0 || !kInexactTypes.Has(dtype)) return {};
  // A vector is a row on the left and a column on the right.
  Shape a = KnownShapeOf(graph, node.inputs[0]);
  Shape b = KnownShapeOf(graph, node.inputs[1]);
  if (a.size() == 1) a.insert(a.begin(), 1);
  if (b.size() == 1) b.push_back(1);
  ProductBlock block{a.end()[-2], b.back(), a.back(), IsTransposed(node, 0), IsTransposed(node, 1)};
  if (block.transposed_a) std::swap(block.m, block.k);
  if (block.transposed_b) block.n = b.end()[-2];

  NodeForm form{.outer = *KnownShape(*Broadcast(ToDims(BatchOf(a)), ToDims(BatchOf(b))))};
  form.operands = {{node.inputs[0], WithRank(BatchOf(a), form.outer.size())},
                   {node.inputs[1], WithRank(BatchOf(b), form.outer.size())}};
  if (by_columns) {
    if (!std::exchange(block.transposed_a, false) || !kFloatTypes.Has(dtype)) return {};
    form.operands[0].stride = block.m;
  }
  // Rows are independent too, and may well be the batch.
  if (!block.transposed_a) {
    form.outer.push_back(block.m);
    form.operands[0].outer.push_back(std::exchange(block.m, 1));
    form.operands[1].outer.push_back(1);
  }
  form.cost = block.m * block.n * block.k * RealMultiplications(dtype);
  form.fills_vectors =
      kFloatTypes.Has(dtype) && block.n >= 8 && block.k >= 16 && block.n * block.k >= 256;
  form.record = [=](const Blocks& in, std::vector<ScalarIds>& out) {
    VisitSymbol(dtype, [&]<class V>() { block.Record<V>(in, out[0]); });
  };
  return form;
}

}  // namespace

std::optional<NodeForm> ProductForm(const Graph& graph, const Node& node) {
  return MatrixProduct(graph, node, false);
}

std::optional<NodeForm> ProductByColumns(const Graph& graph, const Node& node) {
  return MatrixProduct(graph, node, true);
}

std::optional<NodeForm> FactorisationForm(const Graph& graph, const Node& node) {
  constexpr int kMaxOrder = 64;
  const std::optional<LuTask> task = LuTaskOf(node.op->name);
  if (!task && node.op->name != "Qr") return {};
  const Shape a = KnownShapeOf(graph, node.inputs[0]);
  NodeForm form{.outer = BatchOf(a)};
  for (const ValueId input : node.inputs) {
    const Shape batch =
        BatchOf(KnownShapeOf(graph, input), graph[input].type.dtype == kInt32 ? 1 : 2);
    // `info` has the batch of A, which must then be that of the whole.
    if (batch.size() > form.outer.size() ||
        !std::ranges::equal(WithRank(batch, form.outer.size()), form.outer, std::less_equal()))
      return {};
    form.operands.push_back({input, WithRank(batch, form.outer.size())});
  }
  const Shape last = KnownShapeOf(graph, node.inputs.back());
  if (std::max({a.end()[-2], a.back(), last.end()[-2], last.back()}) > kMaxOrder) return {};
  const auto m = static_cast<int>(a.end()[-2]);
  const auto n = static_cast<int>(a.back());
  const DType dtype = graph.ElementType(node);
  const int64_t cube = int64_t{m} * n * std::min(m, n) * RealMultiplications(dtype);
  if (!task) {
    const DecompositionShape shape{
        .m = m, .n = n, .complete = node.Flag("complete"), .with_vectors = true};
    form.cost = 4 * cube + int64_t{m} * n * shape.width();
    form.record = [=](const Blocks& in, std::vector<ScalarIds>& out) {
      VisitSymbol(dtype, [&]<class V>() { RecordQr<V>(shape, in, out); });
    };
    return form;
  }
  const LuOptions options = LuOptionsOf(node, *task);
  const auto columns = static_cast<int>(last.end()[options.rhs_transposed ? -2 : -1]);
  const EliminationBlock block{m, n, columns, options, node.check};
  // Pivoting by selects costs more than the arithmetic.
  const int64_t solves = int64_t{n} * n * columns * RealMultiplications(dtype);
  form.cost =
      (*task == LuTask::kTriangularSolve ? 0 : cube) + (HasRightHandSide(*task) ? solves : 0);
  form.cost = *task == LuTask::kCholesky || *task == LuTask::kTriangularSolve ? form.cost / 2
                                                                              : form.cost * 3;
  form.record = [=](const Blocks& in, std::vector<ScalarIds>& out) {
    VisitSymbol(dtype, [&]<class V>() {
      VisitTask(*task, [&]<LuTask kTask>() { block.Record<kTask, V>(in, out); });
    });
  };
  return form;
}

}  // namespace cofactor::fusion
