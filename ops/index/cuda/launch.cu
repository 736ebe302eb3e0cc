#include <cub/device/device_radix_sort.cuh>

#include "cofactor/ops/index/cuda/launch.h"
#include "cofactor/ops/word.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

template <class Word>
struct GatherElement {
  __device__ void operator()(Index i) const {
    const Index row = i / problem.inner;
    const Index column = i - row * problem.inner;
    const Index place = problem.Locate(row, problem.rows(row), column == 0);
    static_cast<Word*>(problem.target)[i] =
        place < 0 ? Word{} : static_cast<const Word*>(problem.source)[place + column];
  }

  IndexProblem problem;
};

// A scatter sorts its rows by their places, stably. One thread then applies all that go to an
// element, in order: atomics would round differently from run to run.
struct Placements {
  Index* places;
  Index* rows;
};

struct FindPlace {
  __device__ void operator()(Index row) const {
    found.places[row] = problem.Locate(row, problem.rows(row), true);
    found.rows[row] = row;
  }

  IndexProblem problem;
  Placements found;
};

template <class T>
struct ScatterElement {
  __device__ void operator()(Index i) const {
    Index next = i / problem.inner;
    const Index column = i - next * problem.inner;
    const Index place = sorted.places[next];
    if (place < 0 || (next > 0 && sorted.places[next - 1] == place)) return;
    T element = static_cast<T*>(problem.target)[place + column];
    for (; next < problem.rows.count && sorted.places[next] == place; ++next) {
      element = problem.Combine(
          element,
          static_cast<const T*>(problem.source)[sorted.rows[next] * problem.inner + column]);
    }
    static_cast<T*>(problem.target)[place + column] = element;
  }

  IndexProblem problem;
  Placements sorted;
};

// With no scratch memory, it only says how much it needs.
size_t SortByPlace(Placements found, Placements sorted, Index rows, void* scratch, size_t bytes,
                   cudaStream_t stream) {
  cub::DeviceRadixSort::SortPairs(scratch, bytes, found.places, sorted.places, found.rows,
                                  sorted.rows, rows, 0, 64, stream);
  return bytes;
}

size_t SortScratchBytes(Index rows) { return SortByPlace({}, {}, rows, nullptr, 0, nullptr); }

}  // namespace

void LaunchGather(const IndexProblem& problem, size_t element_bytes, cudaStream_t stream) {
  VisitWord(element_bytes, [&]<class Word>() {
    ForEach(problem.rows.count * problem.inner, GatherElement<Word>{problem}, stream);
  });
}

size_t ScatterWorkspaceBytes(Index rows) {
  return 4 * rows * sizeof(Index) + SortScratchBytes(rows);
}

void LaunchScatter(const IndexProblem& problem, void* workspace, cudaStream_t stream) {
  const Index rows = problem.rows.count;
  if (rows == 0) return;
  auto* const lists = static_cast<Index*>(workspace);
  const Placements found = {lists, lists + rows};
  const Placements sorted = {lists + 2 * rows, lists + 3 * rows};
  ForEach(rows, FindPlace{problem, found}, stream);
  SortByPlace(found, sorted, rows, lists + 4 * rows, SortScratchBytes(rows), stream);
  ScatterTypes::ForEach([&]<class T>() {
    if (DTypeOf<T>() == problem.dtype)
      ForEach(rows * problem.inner, ScatterElement<scalar::Number<T>>{problem, sorted}, stream);
  });
}

}  // namespace cofactor::cuda
