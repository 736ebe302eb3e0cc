#include "cofactor/ops/linalg/decomposition/cuda/library.h"

#include "cofactor/ops/linalg/decomposition/cuda/tiers.h"
#include "cofactor/ops/linalg/decomposition/item.h"
#include "cofactor/runtime/session/arena_layout.h"

namespace cofactor::cuda {
namespace {

// A chunk keeps the workspace from growing with the batch, and cuSOLVER's offsets within 32 bits.
Index MostInAChunk(const DecompositionShape& shape) {
  return std::clamp<Index>((Index{1} << 25) / shape.WorkElements(), 1, 8192);
}

// Chunks are of equal size.
Index ChunkCapacity(Index count, Index most) {
  const Index chunks = (count + most - 1) / most;
  return (count + chunks - 1) / chunks;
}

struct SolverScratch {
  void* device = nullptr;
  size_t device_bytes = 0;
  void* host = nullptr;
  size_t host_bytes = 0;
};

// The calls for one matrix; for Eigh, those for a whole chunk. A scratch without memory asks for
// its sizes, which are raised to what each call needs.
template <class Element>
class CusolverCalls {
 public:
  using Work = scalar::DecompositionWork<scalar::Number<Element>>;

  CusolverCalls(CudaStream& stream, const DecompositionShape& shape, const Work& work, void* spare,
                int* info, SolverScratch& scratch)
      : stream_(stream), s_(shape), work_(work), spare_(spare), info_(info), scratch_(scratch) {}

  absl::Status Run(Index batch) {
    COFACTOR_ASSIGN_OR_RETURN(solver_, stream_.Solver());
    switch (s_.task) {
      case Decomposition::kQr: return Qr();
      case Decomposition::kEigh: return Eigh(batch);
      case Decomposition::kSvd: return Svd();
      default: return Eig();
    }
  }

 private:
  using T = LibraryType<Element>;
  static constexpr cudaDataType kType =
      ForType<Element>(CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F);
  static constexpr cudaDataType kRealType = ForType<RealType<Element>>(CUDA_R_32F, CUDA_R_64F);

  bool asks() const { return scratch_.device == nullptr; }
  cusolverEigMode_t job() const {
    return s_.with_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
  }

  // A routine and its query begin with the same arguments, which `call` supplies.
  absl::Status Invoke(auto call, auto query, auto routine, auto... last) {
    if (!asks()) {
      return Check(call(routine, scratch_.device, scratch_.device_bytes, scratch_.host,
                        scratch_.host_bytes, info_, last...));
    }
    size_t device_bytes = 0;
    size_t host_bytes = 0;
    COFACTOR_RETURN_IF_ERROR(Check(call(query, &device_bytes, &host_bytes)));
    scratch_.device_bytes = std::max(scratch_.device_bytes, device_bytes);
    scratch_.host_bytes = std::max(scratch_.host_bytes, host_bytes);
    return absl::OkStatus();
  }

  absl::Status Qr() {
    const auto factor = [&](auto function, auto... rest) {
      return function(solver_, nullptr, s_.m, s_.n, kType, work_.a.data, s_.m, kType,
                      work_.factors.data, kType, rest...);
    };
    COFACTOR_RETURN_IF_ERROR(Invoke(factor, cusolverDnXgeqrf_bufferSize, cusolverDnXgeqrf));
    if (!s_.with_vectors) return absl::OkStatus();
    const auto form = [&](auto function, auto... rest) {
      return Check(function(solver_, s_.m, s_.width(), s_.steps(),
                            reinterpret_cast<T*>(work_.u.data), s_.m,
                            reinterpret_cast<T*>(work_.factors.data), rest...));
    };
    if (asks()) {
      int elements = 0;
      COFACTOR_RETURN_IF_ERROR(
          form(ForType<Element>(cusolverDnSorgqr_bufferSize, cusolverDnDorgqr_bufferSize,
                                cusolverDnCungqr_bufferSize, cusolverDnZungqr_bufferSize),
               &elements));
      scratch_.device_bytes = std::max(scratch_.device_bytes, elements * sizeof(T));
      return absl::OkStatus();
    }
    COFACTOR_RETURN_IF_ERROR(
        stream_.Copy(work_.u.data, work_.a.data, sizeof(T) * s_.m * s_.steps()));
    return form(
        ForType<Element>(cusolverDnSorgqr, cusolverDnDorgqr, cusolverDnCungqr, cusolverDnZungqr),
        static_cast<T*>(scratch_.device),
        static_cast<int>(std::min<size_t>(scratch_.device_bytes / sizeof(T), INT32_MAX)), info_);
  }

  absl::Status Eigh(Index batch) {
    const auto call = [&](auto function, auto... rest) {
      return function(solver_, nullptr, job(), CUBLAS_FILL_MODE_LOWER, s_.n, kType, work_.a.data,
                      s_.n, kRealType, work_.values.data, kType, rest..., batch);
    };
    return Invoke(call, cusolverDnXsyevBatched_bufferSize, cusolverDnXsyevBatched);
  }

  absl::Status Eig() {
    const auto call = [&](auto function, auto... rest) {
      return function(solver_, nullptr, CUSOLVER_EIG_MODE_NOVECTOR, job(), s_.n, kType,
                      work_.a.data, s_.n, kType, work_.values.data, kType, nullptr, 1, kType,
                      work_.v.data, s_.n, kType, rest...);
    };
    return Invoke(call, cusolverDnXgeev_bufferSize, cusolverDnXgeev);
  }

  // The polar method is several times faster, but perturbs a matrix that is nearly singular, and
  // loses the small values of a graded one. Such a one is done again from a copy, by
  // bidiagonalisation.
  absl::Status Svd() {
    const int m = s_.rows();
    const int n = s_.columns();
    if (!asks()) COFACTOR_RETURN_IF_ERROR(stream_.Copy(spare_, work_.a.data, sizeof(T) * m * n));
    const auto polar = [&](auto function, auto... rest) {
      return function(solver_, nullptr, job(), s_.complete ? 0 : 1, m, n, kType, work_.a.data, m,
                      kRealType, work_.values.data, kType, work_.u.data, m, kType, work_.v.data, n,
                      kType, rest...);
    };
    double perturbation = 0;
    COFACTOR_RETURN_IF_ERROR(
        Invoke(polar, cusolverDnXgesvdp_bufferSize, cusolverDnXgesvdp, &perturbation));
    if (!asks() && perturbation == 0) {
      using R = RealType<Element>;
      R largest = 0;
      R least = 0;
      COFACTOR_RETURN_IF_ERROR(stream_.Copy(&largest, work_.values.data, sizeof(R)));
      COFACTOR_RETURN_IF_ERROR(stream_.Copy(&least, work_.values.data + n - 1, sizeof(R)));
      COFACTOR_RETURN_IF_ERROR(stream_.Wait());
      if (least >= 256 * std::numeric_limits<R>::epsilon() * largest) return absl::OkStatus();
    }

    const signed char vectors = s_.complete ? 'A' : 'S';
    const signed char wanted = s_.with_vectors ? vectors : 'N';
    T* const vh = reinterpret_cast<T*>(work_.a.data);
    const auto careful = [&](auto function, auto... rest) {
      return function(solver_, nullptr, wanted, wanted, m, n, kType, spare_, m, kRealType,
                      work_.values.data, kType, work_.u.data, m, kType, vh, n, kType, rest...);
    };
    COFACTOR_RETURN_IF_ERROR(Invoke(careful, cusolverDnXgesvd_bufferSize, cusolverDnXgesvd));
    if (asks() || !s_.with_vectors) return absl::OkStatus();
    COFACTOR_ASSIGN_OR_RETURN(cublasHandle_t blas, stream_.Blas());
    const T one = {1};
    const T zero = {};
    T* const v = reinterpret_cast<T*>(work_.v.data);
    return Check(COFACTOR_FOR_TYPE(Element, cublas, geam)(blas, CUBLAS_OP_C, CUBLAS_OP_N, n, n,
                                                          &one, vh, n, &zero, v, n, v, n));
  }

  CudaStream& stream_;
  const DecompositionShape& s_;
  const Work& work_;
  void* spare_;  // for Svd, room for one matrix
  int* info_;
  SolverScratch& scratch_;
  cusolverDnHandle_t solver_ = nullptr;
};

}  // namespace

template <class T>
absl::StatusOr<DecompositionSolver> LibraryDecomposition(const DecompositionProblem& problem,
                                                         CudaProvider& provider) {
  const DecompositionShape s = problem.shape;

  const auto call = [=](CudaStream& stream, const DecompositionChunk& chunk, Index items,
                        void* spare, SolverScratch& scratch) {
    const Index capacity = chunk.capacity;
    const Index at_once = s.task == Decomposition::kEigh ? capacity : 1;
    for (Index slot = 0; s.steps() > 0 && slot < items; slot += at_once) {
      const typename CusolverCalls<T>::Work work(s, static_cast<scalar::Number<T>*>(chunk.work),
                                                 capacity, slot, true);
      COFACTOR_RETURN_IF_ERROR(
          CusolverCalls<T>(stream, s, work, spare, chunk.library_info + slot, scratch)
              .Run(at_once));
    }
    return absl::OkStatus();
  };
  // XsyevBatched's own scratch can be a hundred times as large as its matrices.
  constexpr size_t kMaxLibraryBytes = size_t{512} << 20;
  SolverScratch sizes;
  Index capacity = 0;
  for (Index most = MostInAChunk(s);; most = capacity / 2) {
    capacity = ChunkCapacity(problem.count, most);
    sizes = {};
    COFACTOR_RETURN_IF_ERROR(provider.Query([&](CudaStream& stream) {
      return call(stream, {nullptr, nullptr, 0, capacity}, 1, nullptr, sizes);
    }));
    if (capacity == 1 || sizes.device_bytes <= kMaxLibraryBytes) break;
  }

  ArenaLayout arena;
  const size_t work = arena.Allocate(capacity * s.WorkElements() * sizeof(T));
  const size_t info = arena.Allocate(capacity * sizeof(int));
  const size_t spare = arena.Allocate(s.task == Decomposition::kSvd ? sizeof(T) * s.m * s.n : 0);
  const size_t library = arena.Allocate(sizes.device_bytes);
  const auto run = [=](const DecompositionProblem& p, const KernelArgs& args) {
    SolverScratch scratch{args.workspace + library, sizes.device_bytes, args.host_workspace,
                          sizes.host_bytes};
    DecompositionChunk chunk{args.workspace + work, reinterpret_cast<int*>(args.workspace + info),
                             0, capacity};
    for (; chunk.first < p.count; chunk.first += capacity) {
      LaunchChunkLoad<T>(p, chunk, NativeStream(args.stream));
      COFACTOR_RETURN_IF_ERROR(call(AsCuda(args.stream), chunk,
                                    std::min(capacity, p.count - chunk.first),
                                    args.workspace + spare, scratch));
      LaunchChunkFinish<T>(p, chunk, NativeStream(args.stream));
    }
    return absl::OkStatus();
  };
  return DecompositionSolver{run, arena.size(), sizes.host_bytes};
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LibraryDecomposition);

}  // namespace cofactor::cuda
