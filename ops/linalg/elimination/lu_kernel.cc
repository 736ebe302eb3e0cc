#include "cofactor/ops/linalg/elimination/lu_kernel.h"

#include "cofactor/ops/batch.h"
#include "cofactor/ops/linalg/solver.h"
#include "cofactor/runtime/kernel/make_strided.h"

namespace cofactor {
namespace {

// `info` must fit a failure's code, and the libraries take 32-bit sizes.
constexpr int64_t kMaxOrder = 1 << 23;
constexpr int64_t kMaxColumns = 1 << 30;

constexpr auto kLuOps = std::to_array<std::pair<std::string_view, LuTask>>(
    {{"Inverse", LuTask::kInverse},
     {"Solve", LuTask::kSolve},
     {"LuFactor", LuTask::kFactor},
     {"LuSolve", LuTask::kLuSolve},
     {"TriangularSolve", LuTask::kTriangularSolve},
     {"Det", LuTask::kDeterminant},
     {"Slogdet", LuTask::kDeterminant},
     {"Cofactor", LuTask::kCofactor},
     {"Cholesky", LuTask::kCholesky}});

// One pass over a batch, and which of the node's tensors it works on.
struct Pass {
  absl::Status Run(const KernelArgs& args) const {
    LuProblem p = problem;
    p.a = args.inputs[0];
    p.failures = args.failures;
    if (info_output > 0) p.info = args.out<int>(info_output);
    if (computes) {
      if (HasRightHandSide(p.task)) p.b = args.inputs[p.task == LuTask::kLuSolve ? 2 : 1];
      if (p.task == LuTask::kLuSolve) p.pivots = args.in<int>(1);
      p.result = args.outputs[0];
      if (p.task == LuTask::kFactor || p.options.logarithm) p.second_result = args.outputs[1];
    }
    return solver.run(p, args);
  }

  LuProblem problem;
  size_t info_output;  // 0 if this pass leaves `info` alone
  bool computes = true;
  LuSolver solver = {};
};

// `info` has one entry for each matrix of A. Where A is broadcast, it comes from a pass of its own
// with no right-hand side, so that each matrix is judged once.
absl::StatusOr<std::vector<Pass>> PassesFor(const KernelRequest& request, LuProblem problem) {
  const bool has_info = request.node.op->has_check && request.outputs.back().present();
  const size_t info_output = has_info ? request.outputs.size() - 1 : 0;
  const Shape matrices = BatchOf(request.inputs[0].shape);
  if (Product(matrices) == problem.count() || !(has_info || problem.check))
    return std::vector{Pass{problem, info_output}};
  LuProblem judged = problem;
  judged.k = 0;
  COFACTOR_ASSIGN_OR_RETURN(judged.batch, MakeBroadcast<3>(matrices, {matrices, {}, {}}));
  problem.check = false;
  return std::vector{Pass{judged, info_output, false}, Pass{problem, 0}};
}

absl::StatusOr<Kernel> LuKernel(LuTask task, LuDispatch dispatch, const KernelRequest& request) {
  COFACTOR_ASSIGN_OR_RETURN(const LuProblem problem, LuProblemOf(request, task));
  COFACTOR_ASSIGN_OR_RETURN(std::vector<Pass> passes, PassesFor(request, problem));
  std::erase_if(passes, [](const Pass& pass) { return pass.problem.count() == 0; });
  Kernel kernel;
  for (Pass& pass : passes) {
    COFACTOR_ASSIGN_OR_RETURN(pass.solver, dispatch(pass.problem, request));
    kernel.workspace_bytes = std::max(kernel.workspace_bytes, pass.solver.workspace_bytes);
  }
  kernel.run = [passes](const KernelArgs& args) {
    for (const Pass& pass : passes) COFACTOR_RETURN_IF_ERROR(pass.Run(args));
    return absl::OkStatus();
  };
  kernel.checks = problem.check || task == LuTask::kLuSolve;
  // A triangular matrix has the name that the user's operator gives it: L in CholeskySolve.
  const OpDef* const origin = Registry::Default().FindOp(request.node.Operator());
  const std::string triangle = (origin != nullptr ? origin : request.node.op)->inputs[0].name;
  const std::string factor = task == LuTask::kTriangularSolve ? triangle : "U";
  kernel.explain = [task, factor, n = problem.n, matrices = BatchOf(request.inputs[0].shape),
                    results = BatchOf(request.outputs[0].shape)](const FailureRecord& failure) {
    const int k = failure.code();
    if (k == kPivotOutOfRange)
      return MatrixFailure(failure, results, absl::StrCat("has a pivot outside 1 to ", n));
    if (task == LuTask::kCholesky) {
      return MatrixFailure(failure, matrices,
                           absl::StrCat("is not positive definite: its leading minor of order ", k,
                                        " is not positive"));
    }
    return MatrixFailure(failure, matrices,
                         absl::StrCat("is singular: ", factor, "(", k, ",", k, ") is zero"));
  };
  return kernel;
}

}  // namespace

std::optional<LuTask> LuTaskOf(std::string_view op) {
  for (const auto& [name, task] : kLuOps) {
    if (name == op) return task;
  }
  return {};
}

LuOptions LuOptionsOf(const Node& node, LuTask task) {
  if (task == LuTask::kLuSolve) return {.transposed = node.Flag("adjoint")};
  if (task == LuTask::kCholesky) return {.upper = node.Flag("upper")};
  if (task != LuTask::kTriangularSolve) return {.logarithm = node.op->name == "Slogdet"};
  // X·A = B is Aᵀ·Xᵀ = Bᵀ.
  return {.transposed = !node.Flag("left"),
          .upper = node.Flag("upper"),
          .unit_diagonal = node.Flag("unit_diagonal"),
          .rhs_transposed = !node.Flag("left")};
}

absl::StatusOr<LuProblem> LuProblemOf(const KernelRequest& request, LuTask task) {
  LuProblem problem{
      .task = task, .options = LuOptionsOf(request.node, task), .check = request.node.check};
  const Shape& a = request.inputs[0].shape;
  const int64_t m = a[a.size() - 2];
  const int64_t n = a.back();
  int64_t k = task == LuTask::kInverse || task == LuTask::kCofactor ? n : 0;
  Shape batch = BatchOf(a);
  std::array<Shape, 3> operands = {batch};
  if (HasRightHandSide(task)) {
    const Shape& b = request.inputs.back().shape;
    k = b[b.size() - (problem.options.rhs_transposed ? 2 : 1)];
    batch = BatchOf(request.outputs[0].shape);
    operands[LuProblem::kB] = BatchOf(b);
    if (task == LuTask::kLuSolve)
      operands[LuProblem::kPivots] = BatchOf(request.inputs[1].shape, 1);
  }
  if (std::min(m, n) > kMaxOrder || std::max({m, n, k}) > kMaxColumns) {
    return Unsupported("a matrix may have an order of at most ", kMaxOrder, ", and at most ",
                       kMaxColumns, " rows or columns");
  }
  problem.m = static_cast<int>(m);
  problem.n = static_cast<int>(n);
  problem.k = static_cast<int>(k);
  COFACTOR_ASSIGN_OR_RETURN(problem.batch, MakeBroadcast<3>(batch, operands));
  return problem;
}

void RegisterLuKernels(Registry& registry, DeviceKind device, DType dtype, LuDispatch dispatch) {
  for (const auto& [op, task] : kLuOps)
    registry.AddKernel(op, device, dtype, std::bind_front(LuKernel, task, dispatch));
}

}  // namespace cofactor
