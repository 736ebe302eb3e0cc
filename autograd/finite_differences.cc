#include "cofactor/autograd/finite_differences.h"

#include <cmath>

namespace cofactor {

absl::StatusOr<Slope> Differentiate(absl::FunctionRef<absl::StatusOr<Sample>(double)> f,
                                    double scale) {
  constexpr double kShrink = 4;
  constexpr int kMaxSteps = 16;
  constexpr double kSettled = 1e-8;
  Slope best = {NAN, 0, INFINITY};
  double previous_difference = NAN;
  double previous_estimate = NAN;
  double step = 1e-3 * scale;
  for (int i = 0; i < kMaxSteps; ++i, step /= kShrink) {
    COFACTOR_ASSIGN_OR_RETURN(const Sample ahead, f(step));
    COFACTOR_ASSIGN_OR_RETURN(const Sample behind, f(-step));
    const double difference = (ahead.value - behind.value) / (2 * step);
    const double noise = (ahead.noise + behind.noise) / (2 * step);
    // The error of a central difference is quadratic in the step; this cancels it.
    const double estimate =
        difference + (difference - previous_difference) / (kShrink * kShrink - 1);
    const double uncertainty = std::abs(estimate - previous_estimate);
    // Errors are judged relative to their estimates: at a step that jumps over a pole both are
    // tiny.
    if (std::isfinite(uncertainty) &&
        (std::isnan(best.value) || (uncertainty + noise) * std::abs(best.value) <=
                                       (best.uncertainty + best.noise) * std::abs(estimate))) {
      best = {estimate, noise, uncertainty};
    }
    if (uncertainty <= kSettled * std::abs(estimate) + 16 * noise)
      return Slope{estimate, noise, uncertainty};
    previous_difference = difference;
    previous_estimate = estimate;
  }
  return best;
}

}  // namespace cofactor
