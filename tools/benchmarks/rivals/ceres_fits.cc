// The problems of workloads/fits.py in Ceres, by Solve or by TinySolver, one after the other.
#include <ceres/ceres.h>
#include <ceres/tiny_solver.h>
#include <ceres/tiny_solver_autodiff_function.h>

namespace {

constexpr double kFtol = 1e-8;

struct Spot {
  static constexpr int kResiduals = 25;
  static constexpr int kUnknowns = 5;
  static constexpr int kData = 25;

  template <class T>
  bool operator()(const T* b, T* r) const {
    const T decay = -0.5 / (b[3] * b[3]);
    for (int row = 0, i = 0; row < 5; ++row) {
      for (int column = 0; column < 5; ++column, ++i) {
        const T x = static_cast<double>(column) - b[1];
        const T y = static_cast<double>(row) - b[2];
        r[i] = b[0] * ceres::exp((x * x + y * y) * decay) + b[4] - data[i];
      }
    }
    return true;
  }

  const double* data;
};

struct Pose {
  static constexpr int kResiduals = 40;
  static constexpr int kUnknowns = 6;
  static constexpr int kData = 100;  // the points' x, y and z, and then the pixels' u and v

  template <class T>
  bool operator()(const T* b, T* r) const {
    const T& i = b[0];
    const T& j = b[1];
    const T& k = b[2];
    const T s = 2.0 / (1.0 + i * i + j * j + k * k);
    const std::array<std::array<T, 3>, 3> rotation = {
        {{1.0 - s * (j * j + k * k), s * (i * j - k), s * (i * k + j)},
         {s * (i * j + k), 1.0 - s * (i * i + k * k), s * (j * k - i)},
         {s * (i * k - j), s * (j * k + i), 1.0 - s * (i * i + j * j)}}};
    for (int n = 0; n < 20; ++n) {
      const auto along = [&](int axis) {
        const std::array<T, 3>& row = rotation[axis];
        return row[0] * data[n] + row[1] * data[20 + n] + row[2] * data[40 + n] + b[3 + axis];
      };
      const T zoom = 500.0 / along(2);
      r[n] = along(0) * zoom - data[60 + n];
      r[20 + n] = along(1) * zoom - data[80 + n];
    }
    return true;
  }

  const double* data;
};

template <class Model>
void BySolve(Model model, double* b) {
  ceres::Problem problem;
  problem.AddResidualBlock(
      new ceres::AutoDiffCostFunction<Model, Model::kResiduals, Model::kUnknowns>(new Model(model)),
      nullptr, b);
  ceres::Solver::Options options;
  options.linear_solver_type = ceres::DENSE_NORMAL_CHOLESKY;
  options.function_tolerance = kFtol;
  options.logging_type = ceres::SILENT;
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
}

// `cost` is the usual final one, since the tolerance of TinySolver is absolute.
template <class Model>
void ByTinySolver(Model model, double* b, double cost) {
  using Function = ceres::TinySolverAutoDiffFunction<Model, Model::kResiduals, Model::kUnknowns>;
  using Vector = Eigen::Matrix<double, Model::kUnknowns, 1>;
  ceres::TinySolver<Function> solver;
  solver.options.function_tolerance = 2 * cost * kFtol;
  Vector x = Eigen::Map<Vector>(b);
  solver.Solve(Function(model), &x);
  std::ranges::copy(x, b);
}

template <class Model>
void FitAll(double* b, const double* data, int count, bool tiny, double cost) {
  for (int i = 0; i < count; ++i, b += Model::kUnknowns, data += Model::kData)
    tiny ? ByTinySolver(Model{data}, b, cost) : BySolve(Model{data}, b);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" void fit_spot(double* b, const double* data, int count, int tiny) {
  FitAll<Spot>(b, data, count, tiny != 0, 1100);
}
extern "C" void fit_pose(double* b, const double* data, int count, int tiny) {
  FitAll<Pose>(b, data, count, tiny != 0, 17);
}
// NOLINTEND(readability-identifier-naming)
