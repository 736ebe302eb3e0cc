// The step of workloads/navigation.py, with its Jacobians by hand, in fixed-size Eigen. The
// covariance is symmetric, so its order does not matter.
#include <Eigen/Dense>

namespace {

using Eigen::Matrix3d;
using Eigen::Quaterniond;
using Eigen::Vector3d;
using Matrix15 = Eigen::Matrix<double, 15, 15>;
using Vector15 = Eigen::Matrix<double, 15, 1>;

constexpr double kDt = 0.01;
constexpr double kGpsVariance = 0.25;

Matrix3d Skew(const Vector3d& v) {
  return Matrix3d{{0, -v.z(), v.y()}, {v.z(), 0, -v.x()}, {-v.y(), v.x(), 0}};
}

Quaterniond Exp(const Vector3d& v) {
  const double t2 = v.squaredNorm(), t = std::sqrt(t2);
  const bool small = t2 < 1e-12;
  return {small ? 1 - t2 / 8 : std::cos(t / 2),
          Vector3d((small ? 0.5 - t2 / 48 : std::sin(t / 2) / t) * v)};
}

}  // namespace

void EigenStep(double* x, double* covariance, const double* imu, const double* gps) {
  Eigen::Map<Vector3d> p(x), v(x + 3), ba(x + 10), bg(x + 13);
  Eigen::Map<Matrix15> posterior(covariance);
  Quaterniond q(x[6], x[7], x[8], x[9]);
  const Vector3d lever(0.1, 0, 0.3), force = Vector3d(imu) - ba;
  const Quaterniond turn = Exp((Vector3d(imu + 3) - bg) * kDt);
  const Matrix3d rotation = q.toRotationMatrix(), turned = rotation * Skew(force),
                 eye = Matrix3d::Identity();

  Matrix15 f = Matrix15::Identity();
  f.block<3, 3>(0, 3) = eye * kDt;
  f.block<3, 3>(0, 6) = -0.5 * kDt * kDt * turned;
  f.block<3, 3>(0, 9) = -0.5 * kDt * kDt * rotation;
  f.block<3, 3>(3, 6) = -kDt * turned;
  f.block<3, 3>(3, 9) = -kDt * rotation;
  f.block<3, 3>(6, 6) = turn.toRotationMatrix().transpose();
  f.block<3, 3>(6, 12) = -kDt * eye;

  const Vector3d a = rotation * force + Vector3d(0, 0, -9.81);
  p += v * kDt + 0.5 * kDt * kDt * a;
  v += a * kDt;
  q = q * turn;

  const Matrix15 fp = f.lazyProduct(posterior);
  Matrix15 prior = fp.lazyProduct(f.transpose());
  constexpr double kNoise[] = {1e-8, 1e-4, 1e-6, 1e-8, 1e-10};
  for (int i = 0; i < 15; ++i) prior(i, i) += kNoise[i / 3];

  Eigen::Matrix<double, 3, 15> h = Eigen::Matrix<double, 3, 15>::Zero();
  h.leftCols<3>() = eye;
  h.middleCols<3>(6) = -q.toRotationMatrix() * Skew(lever);
  const Eigen::Matrix<double, 3, 15> hp = h.lazyProduct(prior);
  const Matrix3d s = hp.lazyProduct(h.transpose()) + kGpsVariance * eye;
  const Eigen::Matrix<double, 15, 3> gain = s.inverse().lazyProduct(hp).transpose();
  const Matrix15 joseph = Matrix15::Identity() - gain.lazyProduct(h),
                 jp = joseph.lazyProduct(prior);
  posterior =
      jp.lazyProduct(joseph.transpose()) + kGpsVariance * gain.lazyProduct(gain.transpose());

  const Vector15 d = gain * (Vector3d(gps) - p - q * lever);
  p += d.head<3>();
  v += d.segment<3>(3);
  q = (q * Exp(d.segment<3>(6))).normalized();
  ba += d.segment<3>(9);
  bg += d.tail<3>();
  x[6] = q.w(), x[7] = q.x(), x[8] = q.y(), x[9] = q.z();
}
