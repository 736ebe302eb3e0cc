// One matrix at a time: the small tier, or else LAPACK.
#include "cofactor/ops/linalg/decomposition/cpu/small.h"
#include "cofactor/ops/linalg/decomposition/cpu/tiers.h"
#include "cofactor/ops/linalg/decomposition/item.h"
#include "cofactor/runtime/cpu/lapack.h"
#include "cofactor/runtime/kernel/provider.h"

namespace cofactor::cpu {
namespace {

template <class T>
void ReplaceByAdjoint(scalar::View<T> a, int n) {
  for (int j = 0; j < n; ++j) {
    for (int i = j; i < n; ++i) {
      const T below = a(i, j);
      a(i, j) = scalar::Conj(a(j, i));
      a(j, i) = scalar::Conj(below);
    }
  }
}

// Returns whether it converged.
template <class T>
bool Compute(const DecompositionShape& s, const scalar::DecompositionWork<scalar::Number<T>>& work,
             const lapack::Decompositions<T>& library) {
  const auto data = [](auto view) { return reinterpret_cast<T*>(view.data); };
  if (SuitsVectors<T>(s))
    return DecomposeSmall(s, data(work.a), data(work.u), data(work.v), work.values.data,
                          library.scratch);
  switch (s.task) {
    case Decomposition::kQr:
      library.Qr(data(work.a), data(work.factors), s.with_vectors ? data(work.u) : nullptr);
      return true;
    case Decomposition::kEigh: return library.Eigh(s.with_vectors, data(work.a), work.values.data);
    case Decomposition::kEig:
      return library.Eig(s.with_vectors, data(work.a), work.values.data, data(work.v));
    default:
      const bool converged =
          library.Svd(s.with_vectors, data(work.a), work.values.data, data(work.u), data(work.v));
      if (s.with_vectors) ReplaceByAdjoint(work.v, s.columns());
      return converged;
  }
}

template <class T>
size_t WorkBytes(const DecompositionShape& shape) {
  return AlignUp(shape.WorkElements() * sizeof(T));
}

template <Decomposition kTask, class T>
void DecomposeInTurn(const DecompositionProblem& p, Index begin, Index end, std::byte* workspace) {
  const DecompositionShape& s = p.shape;
  const lapack::Decompositions<T> library{s.rows(), s.columns(), s.width(),
                                          workspace + WorkBytes<T>(s)};
  for (Index index = begin; index < end; ++index) {
    const scalar::LibraryItem<kTask, scalar::Number<T>> item(p, index, workspace, 1, 0);
    for (int j = 0; j < s.columns(); ++j) item.Measure(j);
    const RealType<T> largest = item.Largest();
    for (int j = 0; j < s.columns(); ++j) item.Load(j, largest);
    const bool converged = s.steps() == 0 || Compute<T>(s, item.work, library);
    for (int j = 0; j < item.FinishedLines(s); ++j) item.Finish(j, largest, converged);
  }
}

}  // namespace

template <class T>
DecompositionRange LargeDecomposition(Decomposition task) {
  return VisitDecomposition(
      task, []<Decomposition kTask>() -> DecompositionRange { return DecomposeInTurn<kTask, T>; });
}

template <class T>
Index LargeWorkspaceBytes(const DecompositionShape& shape) {
  if (SuitsVectors<T>(shape)) return WorkBytes<T>(shape) + SmallScratchBytes<T>(shape);
  return WorkBytes<T>(shape) +
         lapack::Decompositions<T>{shape.rows(), shape.columns(), shape.width()}.ScratchBytes();
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LargeDecomposition);
COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LargeWorkspaceBytes);

}  // namespace cofactor::cpu
