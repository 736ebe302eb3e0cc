#pragma once

#include "cofactor/runtime/mutex.h"
#include "cofactor/runtime/session/executor.h"

namespace cofactor {

// The executors of one device that no run is using. Thread-safe.
class ExecutorPool {
 public:
  // An executor that comes back keeps at most `kept_bytes` of its arena.
  explicit ExecutorPool(Provider& provider, size_t kept_bytes = SIZE_MAX)
      : provider_(provider), kept_bytes_(kept_bytes) {}

  // The pool for the sessions that keep no workspace of their own.
  static ExecutorPool& Shared(Provider& provider);

  // Calls `use` with an executor that nobody else has meanwhile.
  absl::Status Lend(absl::FunctionRef<absl::Status(Executor&)> use);

 private:
  absl::StatusOr<std::unique_ptr<Executor>> Take();

  Provider& provider_;
  size_t kept_bytes_;
  Mutex mutex_;
  std::vector<std::unique_ptr<Executor>> idle_;
};

}  // namespace cofactor
