#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "cofactor/ops/fusion/ir/complex_symbol.h"
#include "cofactor/ops/linalg/decomposition/lanes/decomposition-inl.h"
#include "cofactor/ops/linalg/definitions.h"
#include "cofactor/ops/linalg/elimination/lanes/lu_task-inl.h"
#include "cofactor/ops/linalg/elimination/lu_kernel.h"

namespace cofactor {
namespace {

using fusion::AsLanes;
using fusion::Recorder;
using scalar::View;

struct Elimination {
  template <LuTask kTask, class V>
  void Record(const ItemInputs& in, std::vector<ScalarIds>& out) const {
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
    AppendLanes(ReplacesMatrix(kTask) ? a : b, out[0]);
    for (int i = 0; kTask == LuTask::kFactor && i < std::min(m, n); ++i)
      AppendLane(pivots[i] + R(1), out[1]);
    if (kTask != LuTask::kCofactor) AppendLane(info, out.back());
    if (check) Check(IfThenElse(info > R(0), R(1), R(0)));
  }

  static void Check(auto failed) { Recorder::Current().Check(failed.id); }

  int m, n, k;
  LuOptions options;
  bool check;
};

// The thread group for symbols, whose sweeps become a loop of the item program.
struct Recording : scalar::Solo {};

template <class ThreadGroup, class Jacobi>
  requires std::same_as<ThreadGroup, Recording>
fusion::Comparison Converge(const Jacobi& jacobi) {
  using R = Jacobi::R;
  using V = std::remove_pointer_t<decltype(jacobi.a.data)>;
  int rows = jacobi.n;
  if constexpr (requires { jacobi.rows; }) rows = jacobi.rows;
  std::vector<V*> turned_elements;
  for (int j = 0; j < jacobi.n; ++j) {
    for (int i = 0; i < rows; ++i) turned_elements.push_back(&jacobi.a(i, j));
    for (int i = 0; i < jacobi.vector_rows; ++i) turned_elements.push_back(&jacobi.vectors(i, j));
  }
  const auto state_after = [&](R turned) {
    ScalarIds state = {turned.id};
    for (const V* element : turned_elements) AppendLane(*element, state);
    return state;
  };
  const auto restore = [&](const ScalarIds& state) {
    for (size_t i = 0; const V element : AsLanes<V>(std::span(state).subspan(1)))
      *turned_elements[i++] = element;
  };
  constexpr int kMaxSweeps = 100;
  const ScalarIds last =
      Recorder::Current().Repeat(kMaxSweeps, true, state_after(R(1)), [&](const ScalarIds& state) {
        restore(state);
        R turned(0);
        for (int round = 0; round < scalar::Tournament{jacobi.n}.rounds(); ++round)
          turned = jacobi.Round(round, turned);
        return state_after(turned);
      });
  restore(last);
  return R::Of(last[0]) == R(0);
}

template <Decomposition kTask, class V>
void RecordSpectrum(const DecompositionShape& shape, bool check, const ItemInputs& in,
                    std::vector<ScalarIds>& out) {
  using R = scalar::RealOf<V>;
  const std::vector<V> a = AsLanes<V>(in[0]);
  std::vector<V> left(shape.LeftElements());
  std::vector<R> values(shape.steps());
  std::vector<V> right(shape.RightElements());
  std::vector<V> work(shape.WorkElements());
  const scalar::DecompositionSteps<kTask, V> steps{
      shape,
      {shape, work.data(), 1, 0, false},
      {a.data(), left.data(), values.data(), right.data()}};
  const R info = scalar::Decomposer<kTask, V, Recording>(steps).Run();
  constexpr bool kIsSvd = kTask == Decomposition::kSvd;
  AppendLanes(left, out[kIsSvd ? 0 : 1]);
  AppendLanes(values, out[kIsSvd ? 1 : 0]);
  if (kIsSvd) AppendLanes(right, out[2]);
  AppendLane(info, out.back());
  if (check) Elimination::Check(IfThenElse(info == R(kInfoNoConvergence), R(1), R(0)));
}

template <class V>
void RecordQr(const DecompositionShape& shape, const ItemInputs& in, std::vector<ScalarIds>& out) {
  const std::vector<V> a = AsLanes<V>(in[0]);
  std::vector<V> q(shape.LeftElements());
  std::vector<V> r(shape.RightElements());
  std::vector<V> work(shape.WorkElements());
  const scalar::DecompositionSteps<Decomposition::kQr, V> steps{
      shape, {shape, work.data(), 1, 0, false}, {a.data(), q.data(), nullptr, r.data()}};
  scalar::Decomposer<Decomposition::kQr, V>(steps).Run();
  AppendLanes(q, out[0]);
  AppendLanes(r, out[1]);
}

// The sizes of a node's first matrix, if its first and last are small enough to unroll.
struct SmallMatrix {
  static std::optional<SmallMatrix> Of(const NodeView& view) {
    constexpr int kMaxOrder = 64;
    const Shape a = view.shape(0);
    const Shape last = view.shape(view.num_inputs() - 1);
    if (std::max({a.end()[-2], a.back(), last.end()[-2], last.back()}) > kMaxOrder) return {};
    return SmallMatrix{static_cast<int>(a.end()[-2]), static_cast<int>(a.back()), view.dtype()};
  }
  int64_t Multiplications(int times) const {
    return int64_t{m} * n * times * fusion::RealMultiplications(dtype);
  }

  int m, n;
  DType dtype;
};

// A thread of the group holds one row; see cuda/group_task.cuh.
std::optional<GroupRoutine> RoutineOf(const NodeView& view, LuTask task, const Elimination& e) {
  constexpr int kWarp = 32;
  const int n = e.n;
  const int k = HasRightHandSide(task) ? e.k : 0;
  if (task == LuTask::kCofactor || !kFloatTypes.Has(view.dtype()) || e.m != n || n > kWarp)
    return {};
  const LuOptions& o = e.options;
  return GroupRoutine{
      .header = "cofactor/ops/linalg/elimination/cuda/group_task.cuh",
      .function = absl::Substitute(
          "fusion::ThreadGroup<$0, $1, $2, kLanes, kRows, kThreads, LuOptions{$3}, $4>().$5",
          view.dtype() == kFloat32 ? "float" : "double", n, k,
          absl::StrJoin({o.transposed, o.upper, o.unit_diagonal, o.rhs_transposed}, ", "), e.check,
          view.node().op->name),
      .order = n,
      .elements = int64_t{n} * (n + 2 * k),
      .instructions = int64_t{2} * n * (n + 3 * k),
      .checks = e.check || task == LuTask::kLuSolve};
}

}  // namespace

std::optional<ItemWork> EliminationWork(const NodeView& view) {
  const std::optional<LuTask> task = LuTaskOf(view.node().op->name);
  const std::optional<SmallMatrix> a = SmallMatrix::Of(view);
  if (!task || !a) return {};
  const LuOptions options = LuOptionsOf(view.node(), *task);
  const Shape last = view.shape(view.num_inputs() - 1);
  const auto columns = static_cast<int>(last.end()[options.rhs_transposed ? -2 : -1]);
  const Elimination elimination{a->m, a->n, columns, options, view.node().check};
  const auto record = [=](const ItemInputs& in, std::vector<ScalarIds>& out) {
    fusion::VisitSymbol(a->dtype, [&]<class V>() {
      VisitTask(*task, [&]<LuTask kTask>() { elimination.Record<kTask, V>(in, out); });
    });
  };
  const int64_t arithmetic =
      a->Multiplications((*task == LuTask::kTriangularSolve ? 0 : std::min(a->m, a->n)) +
                         (HasRightHandSide(*task) ? columns : 0));
  // Pivoting by selects costs more than the arithmetic.
  const bool pivots = *task != LuTask::kCholesky && *task != LuTask::kTriangularSolve;
  return ItemWork{.code = {record, pivots ? arithmetic * 3 : arithmetic / 2},
                  .routine = RoutineOf(view, *task, elimination)};
}

std::optional<ItemWork> SpectrumWork(const NodeView& view) {
  // The node's own kernel skips the rotations that no lane needs, which pays for larger ones.
  constexpr int kMaxOrder = 4;
  const std::optional<SmallMatrix> a = SmallMatrix::Of(view);
  if (!a || std::min(a->m, a->n) > kMaxOrder) return {};
  const Node& node = view.node();
  const bool is_svd = node.op->name == "Svd";
  const DecompositionShape shape{.task = is_svd ? Decomposition::kSvd : Decomposition::kEigh,
                                 .m = a->m,
                                 .n = a->n,
                                 .upper = !is_svd && node.Flag("upper"),
                                 .complete = is_svd && node.Flag("full_matrices"),
                                 .with_vectors = true};
  const auto record = [=, check = node.check](const ItemInputs& in, std::vector<ScalarIds>& out) {
    fusion::VisitSymbol(a->dtype, [&]<class V>() {
      is_svd ? RecordSpectrum<Decomposition::kSvd, V>(shape, check, in, out)
             : RecordSpectrum<Decomposition::kEigh, V>(shape, check, in, out);
    });
  };
  const int64_t cost =
      12 * a->Multiplications(shape.steps()) + int64_t{a->m} * a->n * shape.width();
  return ItemWork{.code = {record, cost}, .has_loop = true};
}

std::optional<ItemWork> QrWork(const NodeView& view) {
  const std::optional<SmallMatrix> a = SmallMatrix::Of(view);
  if (!a) return {};
  const DecompositionShape shape{
      .m = a->m, .n = a->n, .complete = view.node().Flag("complete"), .with_vectors = true};
  const auto record = [=](const ItemInputs& in, std::vector<ScalarIds>& out) {
    fusion::VisitSymbol(a->dtype, [&]<class V>() { RecordQr<V>(shape, in, out); });
  };
  return ItemWork{
      {record, 4 * a->Multiplications(shape.steps()) + int64_t{a->m} * a->n * shape.width()}};
}

}  // namespace cofactor
