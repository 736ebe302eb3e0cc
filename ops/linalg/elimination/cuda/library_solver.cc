#include "cofactor/ops/linalg/elimination/cuda/library_solver.h"

#include "cofactor/ops/linalg/elimination/cuda/lu_tiers.h"
#include "cofactor/runtime/session/arena_layout.h"

namespace cofactor::cuda {
namespace {

// A chunk keeps the workspace from growing with the batch, and the libraries' offsets within 32
// bits.
constexpr Index kMaxChunkBytes = Index{1} << 30;
constexpr Index kMaxChunkItems = 32768;

template <class Element>
class LibraryLu {
  using T = LibraryType<Element>;

 public:
  LibraryLu(const LuProblem& p, int solver_elements)
      : layout_(p, sizeof(T), p.m, p.k), solver_elements_(solver_elements) {
    capacity_ =
        std::clamp<Index>(kMaxChunkBytes / layout_.bytes, 1, std::min(p.count(), kMaxChunkItems));
    items_ = arena_.Allocate(capacity_ * layout_.bytes);
    pointers_ = arena_.Allocate(2 * capacity_ * sizeof(T*));
    pivots_ = arena_.Allocate(capacity_ * p.steps() * sizeof(int));
    ignored_info_ = arena_.Allocate(capacity_ * sizeof(int));
    solver_workspace_ = arena_.Allocate(solver_elements * sizeof(T));
  }

  size_t workspace_bytes() const { return arena_.size(); }

  absl::Status operator()(const LuProblem& p, const KernelArgs& args) const {
    absl::Status status;
    for (Index first = 0; first < p.count() && status.ok(); first += capacity_) {
      void** const pointers = At<void*>(args, pointers_);
      const LuChunk chunk{At<char>(args, items_),
                          pointers,
                          pointers + capacity_,
                          At<int>(args, pivots_),
                          layout_,
                          first,
                          static_cast<int>(std::min(capacity_, p.count() - first))};
      const LibraryCalls calls = {
          [&] {
            status.Update(p.task == LuTask::kCholesky ? Cholesky(p, chunk, args)
                                                      : Factor(p, chunk, args));
          },
          [&](bool upper, bool transposed, bool unit) {
            status.Update(Substitute(p, chunk, args, upper, transposed, unit));
          }};
      LaunchLibraryLu<Element>(p, chunk, calls, NativeStream(args.stream));
    }
    return status;
  }

 private:
  template <class U>
  static U* At(const KernelArgs& args, size_t offset) {
    return reinterpret_cast<U*>(args.workspace + offset);
  }

  static T** Typed(void** pointers) { return reinterpret_cast<T**>(pointers); }

  T* PartOf(const LuChunk& chunk, Index item, Index offset) const {
    return reinterpret_cast<T*>(chunk.items + item * layout_.bytes + offset);
  }

  absl::Status Factor(const LuProblem& p, const LuChunk& chunk, const KernelArgs& args) const {
    int* const info = At<int>(args, ignored_info_);
    if (SuitsBatchedRoutines(p)) {
      COFACTOR_ASSIGN_OR_RETURN(cublasHandle_t blas, AsCuda(args.stream).Blas());
      return Check(COFACTOR_FOR_TYPE(Element, cublas, getrfBatched)(
          blas, p.n, Typed(chunk.matrices), p.m, chunk.packed_pivots, info, chunk.count));
    }
    COFACTOR_ASSIGN_OR_RETURN(cusolverDnHandle_t solver, AsCuda(args.stream).Solver());
    for (Index i = 0; i < chunk.count; ++i) {
      COFACTOR_RETURN_IF_ERROR(Check(COFACTOR_FOR_TYPE(Element, cusolverDn, getrf)(
          solver, p.m, p.n, PartOf(chunk, i, layout_.matrix), p.m, At<T>(args, solver_workspace_),
          chunk.packed_pivots + i * p.steps(), info)));
    }
    return absl::OkStatus();
  }

  absl::Status Cholesky(const LuProblem& p, const LuChunk& chunk, const KernelArgs& args) const {
    COFACTOR_ASSIGN_OR_RETURN(cusolverDnHandle_t solver, AsCuda(args.stream).Solver());
    if (SuitsBatchedRoutines(p)) {
      return Check(COFACTOR_FOR_TYPE(Element, cusolverDn, potrfBatched)(
          solver, CUBLAS_FILL_MODE_LOWER, p.n, Typed(chunk.matrices), p.n, chunk.packed_pivots,
          chunk.count));
    }
    for (Index i = 0; i < chunk.count; ++i) {
      COFACTOR_RETURN_IF_ERROR(Check(COFACTOR_FOR_TYPE(Element, cusolverDn, potrf)(
          solver, CUBLAS_FILL_MODE_LOWER, p.n, PartOf(chunk, i, layout_.matrix), p.n,
          At<T>(args, solver_workspace_), solver_elements_, chunk.packed_pivots + i)));
    }
    return absl::OkStatus();
  }

  // To cuBLAS the row-major X is Xᵀ, so T·X = B reads Xᵀ·Tᵀ = Bᵀ. It is faster from the left,
  // though, and the identity is its own transpose: so the X of an inverse is column-major.
  absl::Status Substitute(const LuProblem& p, const LuChunk& chunk, const KernelArgs& args,
                          bool upper, bool transposed, bool unit_diagonal) const {
    COFACTOR_ASSIGN_OR_RETURN(cublasHandle_t blas, AsCuda(args.stream).Blas());
    const T one = {1};
    const bool left = p.task == LuTask::kInverse;
    const auto call = [&](auto trsm, auto matrix, auto rhs, int k, int n, auto... count) {
      return Check(trsm(blas, left ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT,
                        upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER,
                        transposed == left ? CUBLAS_OP_T : CUBLAS_OP_N,
                        unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT, left ? n : k,
                        left ? k : n, &one, matrix, p.n, rhs, p.k, count...));
    };
    if (SuitsBatchedRoutines(p))
      return call(COFACTOR_FOR_TYPE(Element, cublas, trsmBatched), Typed(chunk.matrices),
                  Typed(chunk.rhs), p.k, p.n, chunk.count);
    // U⁻ᵀ is lower triangular, so its later columns need only the trailing block.
    const int later = left && upper && p.n >= 2048 ? p.n / 2 : 0;
    const auto trsm = COFACTOR_FOR_TYPE(Element, cublas, trsm);
    for (Index i = 0; i < chunk.count; ++i) {
      T* const matrix = PartOf(chunk, i, layout_.matrix);
      T* const rhs = PartOf(chunk, i, layout_.rhs);
      COFACTOR_RETURN_IF_ERROR(call(trsm, matrix, rhs, p.k - later, p.n));
      if (later == 0) continue;
      const Index corner = Index{p.n - later} * (p.n + 1);
      COFACTOR_RETURN_IF_ERROR(call(trsm, matrix + corner, rhs + corner, later, later));
    }
    return absl::OkStatus();
  }

  LuLayout layout_;
  int solver_elements_;
  Index capacity_;  // items in a chunk
  ArenaLayout arena_;
  size_t items_;
  size_t pointers_;
  size_t pivots_;
  size_t ignored_info_;
  size_t solver_workspace_;
};

}  // namespace

template <class Element>
absl::StatusOr<LuSolver> LibrarySolver(const LuProblem& problem, CudaProvider& provider) {
  int solver_elements = 0;
  if (Factors(problem.task) && problem.steps() > 0 && !SuitsBatchedRoutines(problem)) {
    COFACTOR_RETURN_IF_ERROR(provider.Query([&](CudaStream& stream) {
      COFACTOR_ASSIGN_OR_RETURN(cusolverDnHandle_t solver, stream.Solver());
      if (problem.task == LuTask::kCholesky) {
        return Check(COFACTOR_FOR_TYPE(Element, cusolverDn, potrf_bufferSize)(
            solver, CUBLAS_FILL_MODE_LOWER, problem.n, nullptr, problem.n, &solver_elements));
      }
      return Check(COFACTOR_FOR_TYPE(Element, cusolverDn, getrf_bufferSize)(
          solver, problem.m, problem.n, nullptr, problem.m, &solver_elements));
    }));
  }
  const LibraryLu<Element> solver(problem, solver_elements);
  return LuSolver{solver, solver.workspace_bytes()};
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LibrarySolver);

}  // namespace cofactor::cuda
