// The weights of a model's file, which are its initializers.
#pragma once

#include <filesystem>

#include "cofactor/runtime/tensor/tensor.h"

namespace cofactor {

// ModelFacts::trainable_weights.
absl::StatusOr<std::vector<std::string>> TrainableWeights(const std::filesystem::path& model);

// Copies a model with new values for these weights, inputs or Constant nodes. An input gets its
// value as a default, and external data moves into the copy; all else stays as it is. The copy is
// binary, and appears whole or not at all.
absl::Status SaveWithWeights(const std::filesystem::path& model, const NamedTensors& weights,
                             const std::filesystem::path& copy);

}  // namespace cofactor
