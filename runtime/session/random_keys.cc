#include "cofactor/runtime/session/random_keys.h"

#include <pthread.h>

#include <bit>
#include <random>

#include "cofactor/runtime/kernel/scramble.h"

namespace cofactor {
namespace {

uint64_t Entropy() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

// It changes in the child of a fork.
uint64_t ProcessNonce() {
  static uint64_t nonce = 0;
  [[maybe_unused]] static const int handled =
      pthread_atfork(nullptr, nullptr, [] { nonce = Entropy(); });
  return nonce;
}

}  // namespace

RandomKeys::RandomKeys(std::optional<uint64_t> seed)
    : is_seeded_(seed), seed_(seed ? *seed : Entropy() + ProcessNonce()) {}

std::array<int32_t, 4> RandomKeys::Next() {
  const uint64_t of_run = Scramble(++runs);
  const uint64_t of_session = Scramble(of_run + seed_ + (is_seeded_ ? 0 : ProcessNonce()));
  return std::bit_cast<std::array<int32_t, 4>>(std::array{of_session, of_run});
}

}  // namespace cofactor
