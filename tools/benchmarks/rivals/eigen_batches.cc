// Eigen's fixed-size types, compiled for this machine, as a peer for vendors.py.
#include <Eigen/LU>
#include <string_view>

namespace {

// Its inverse() does not pivot up to 4×4, so this asks for the factorisation.
template <class T, int kOrder, bool kSolves>
bool Run(int count, const void* a, const void* b, void* result) {
  using Matrix = Eigen::Matrix<T, kOrder, kOrder>;
  using Vector = Eigen::Matrix<T, kOrder, 1>;
  for (Eigen::Index i = 0; i < count; ++i) {
    const Eigen::Map<const Matrix> transposed(static_cast<const T*>(a) + i * kOrder * kOrder);
    if constexpr (kSolves) {
      Vector::Map(static_cast<T*>(result) + i * kOrder) =
          Eigen::PartialPivLU<Matrix>(transposed.transpose())
              .solve(Vector::Map(static_cast<const T*>(b) + i * kOrder));
    } else {
      Matrix::Map(static_cast<T*>(result) + i * kOrder * kOrder) =
          Eigen::PartialPivLU<Matrix>(transposed).inverse();
    }
  }
  return true;
}

}  // namespace

extern "C" int EigenVersion() { return EIGEN_MAJOR_VERSION; }

// Returns 0 for a row that is not compiled.
extern "C" int RunEigen(const char* row_name, int count, const void* a, const void* b,
                        void* result) {
  const std::string_view row = row_name;
  if (row == "Inverse/float32/3") return Run<float, 3, false>(count, a, b, result);
  if (row == "Inverse/float32/4") return Run<float, 4, false>(count, a, b, result);
  if (row == "Inverse/float32/6") return Run<float, 6, false>(count, a, b, result);
  if (row == "Inverse/float32/8") return Run<float, 8, false>(count, a, b, result);
  if (row == "Inverse/float32/16") return Run<float, 16, false>(count, a, b, result);
  if (row == "Inverse/float64/8") return Run<double, 8, false>(count, a, b, result);
  if (row == "Solve/float32/4") return Run<float, 4, true>(count, a, b, result);
  if (row == "Solve/float32/16") return Run<float, 16, true>(count, a, b, result);
  return 0;
}
