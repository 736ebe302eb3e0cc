// The key from which one run of a session draws all its random numbers.
#pragma once

#include <atomic>

#include "cofactor/runtime/tensor/tensor.h"

namespace cofactor {

// The pass that puts the generator into a graph adds this last input, an int32[2,2]. Its first row
// is for nodes without a seed. The second depends on the number of the run alone, and is for nodes
// that have their own seed.
inline constexpr std::string_view kRandomKeyInput = "cofactor.random_key";

class RandomKeys {
 public:
  // Without a seed, the keys differ from those of any other session, and after a fork.
  explicit RandomKeys(std::optional<uint64_t> seed);

  // The words of that input. Thread-safe.
  std::array<int32_t, 4> Next();

  std::atomic<uint64_t> runs = 0;

 private:
  bool is_seeded_;
  uint64_t seed_;
};

}  // namespace cofactor
