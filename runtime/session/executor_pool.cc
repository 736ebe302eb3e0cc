#include "cofactor/runtime/session/executor_pool.h"

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"

namespace cofactor {

ExecutorPool& ExecutorPool::Shared(Provider& provider) {
  constexpr size_t kKeptBytes = size_t{16} << 20;
  static absl::NoDestructor<Mutex> mutex;
  static absl::NoDestructor<std::map<Provider*, ExecutorPool>> pools;
  const std::scoped_lock lock(*mutex);
  return pools->try_emplace(&provider, provider, kKeptBytes).first->second;
}

absl::Status ExecutorPool::Lend(absl::FunctionRef<absl::Status(Executor&)> use) {
  COFACTOR_ASSIGN_OR_RETURN(std::unique_ptr<Executor> executor, Take());
  const absl::Cleanup give_back = [&] {
    executor->ShrinkTo(kept_bytes_);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(executor));
  };
  return use(*executor);
}

absl::StatusOr<std::unique_ptr<Executor>> ExecutorPool::Take() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return Executor::Create(provider_);
  std::unique_ptr<Executor> executor = std::move(idle_.back());
  idle_.pop_back();
  return executor;
}

}  // namespace cofactor
