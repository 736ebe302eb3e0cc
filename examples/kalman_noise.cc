// Learns the noise of a Kalman filter from measurements alone, by maximum likelihood.
// Usage: kalman_noise [cpu|cuda]
#include <array>
#include <cmath>
#include <iostream>
#include <random>

#include "cofactor/cofactor.h"

namespace {

using cofactor::Tensor;
using cofactor::Value;
using Values = std::vector<Value>;

// Each track has a position and a velocity on a line. Both start at 0 and are disturbed at every
// step, and two sensors measure the position. These are the standard deviations.
constexpr std::array kProcessNoise = {0.5, 0.2};
constexpr std::array kSensorNoise = {0.3, 1.5};
constexpr int64_t kSteps = 50;
constexpr int64_t kTracks = 400;

absl::StatusOr<Tensor> SimulateMeasurements() {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same data in every run
  std::normal_distribution normal;
  std::vector<double> positions(kTracks);
  std::vector<double> velocities(kTracks);
  std::vector<double> measurements;
  for (int64_t step = 0; step < kSteps; ++step) {
    for (int64_t track = 0; track < kTracks; ++track) {
      positions[track] += velocities[track] + kProcessNoise[0] * normal(random);
      velocities[track] += kProcessNoise[1] * normal(random);
      for (const double noise : kSensorNoise)
        measurements.push_back(positions[track] + noise * normal(random));
    }
  }
  return Tensor::FromValues({kSteps, kTracks, 2}, measurements);
}

// The negative log-likelihood of a measurement, up to a constant. The weights are the logarithms of
// the deviations, which keeps those positive, and start at 0.
absl::StatusOr<cofactor::Graph> Filter() {
  cofactor::GraphBuilder g;
  const auto matrix = [&](const std::vector<double>& elements) {
    return g.Constant(Tensor::FromValues({2, 2}, elements));
  };
  const auto covariance = [&](const char* name) {
    return DiagonalMatrix(Exp(2 * g.Constant(Tensor::Vector<double>({0, 0}), name)));
  };
  const Value z = g.Input("z", cofactor::kFloat64, {"steps", "tracks", 2});
  const Value a = matrix({1, 1, 0, 1});
  const Value h = matrix({1, 0, 1, 0});
  const Value q = covariance("process");
  const Value r = covariance("sensor");

  // The states are rows. All tracks share one covariance.
  const auto step = [&](const Values& carried, const Values& measured) -> Values {
    const Value x = MatMul(carried[0], MatrixTranspose(a));
    const Value p = MatMul(MatMul(a, carried[1]), MatrixTranspose(a)) + q;
    const Value innovation = measured[0] - MatMul(x, MatrixTranspose(h));
    const Value hp = MatMul(h, p);
    const Value l = Cholesky(MatMul(hp, MatrixTranspose(h)) + r);
    const Value gain_transposed = CholeskySolve(l, hp);
    const Value white = TriangularSolve(l, MatrixTranspose(innovation));
    return {x + MatMul(innovation, gain_transposed),
            p - MatMul(MatrixTranspose(hp), gain_transposed),
            0.5 * Mean(Sum(white * white, {0})) + Sum(Log(Diagonal(l)))};
  };
  const Value at_rest = Expand(g.Scalar(0, cofactor::kFloat64), ShapeOf(z, 1));
  g.Output("loss", Mean(cofactor::Scan({at_rest, matrix({0, 0, 0, 0})}, {z}, step)[2]));
  return g.Build();
}

absl::Status Run(const char* device) {
  COFACTOR_ASSIGN_OR_RETURN(const Tensor z, SimulateMeasurements());
  COFACTOR_ASSIGN_OR_RETURN(const cofactor::FitResult fit,
                            Fit(Filter(), {{"z", z}},
                                {.loss = "loss",
                                 .wrt = {"process", "sensor"},
                                 .optimizer = cofactor::Optimizer::kLbfgs,
                                 .session = {.device = device}}));
  for (const auto& [name, weight] : fit.weights) {
    COFACTOR_ASSIGN_OR_RETURN(const Tensor logs, weight.To({}));
    std::cout << name << " noise";
    for (const double log : logs.values<double>()) std::cout << ' ' << std::exp(log);
    std::cout << '\n';
  }
  std::cout << "after " << fit.steps << " steps\n";
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Run(argc > 1 ? argv[1] : "cpu");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
