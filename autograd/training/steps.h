// The optimisers. Their arithmetic is graphs too, so they run on any device.
#pragma once

#include "cofactor/autograd/training/objective.h"

namespace cofactor::training {

// Moves a point that has been evaluated, and evaluates it again. False if it leaves the point as it
// is, since it can find no lower one. The objective must outlive it.
using Step = std::function<absl::StatusOr<bool>(Point&)>;

// These two take the steps of torch.optim.SGD and torch.optim.Adam.
absl::StatusOr<Step> SgdStep(const Objective& objective, const FitOptions& options);
absl::StatusOr<Step> AdamStep(const Objective& objective, const FitOptions& options);

absl::StatusOr<Step> LbfgsStep(const Objective& objective, const FitOptions& options);

}  // namespace cofactor::training
