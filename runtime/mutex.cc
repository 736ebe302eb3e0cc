#include "cofactor/runtime/mutex.h"

#include <pthread.h>

#include <thread>

#include "absl/base/no_destructor.h"

namespace cofactor {
namespace {

struct LiveMutexes {
  std::mutex mutex;
  absl::flat_hash_map<std::mutex*, Mutex::OnFork> all;
};

LiveMutexes& Live();

// Other threads take these in any order, so on meeting one that is held it lets go of all.
bool TryToLockAll() {
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.emplace_back(Live().mutex);
  for (const auto& [mutex, on_fork] : Live().all) {
    if (on_fork == Mutex::OnFork::kWait && !locks.emplace_back(*mutex, std::try_to_lock))
      return false;
  }
  for (auto& lock : locks) lock.release();
  return true;
}

void BeforeFork() {
  while (!TryToLockAll()) std::this_thread::yield();
}

void AfterFork() {
  for (const auto& [mutex, on_fork] : Live().all) {
    if (on_fork == Mutex::OnFork::kWait) mutex->unlock();
  }
  Live().mutex.unlock();
}

void AfterForkInChild() {
  for (const auto& [mutex, on_fork] : Live().all) {
    if (on_fork == Mutex::OnFork::kRelease) std::construct_at(mutex);
  }
  AfterFork();
}

LiveMutexes& Live() {
  static absl::NoDestructor<LiveMutexes> live;
  [[maybe_unused]] static const int handled =
      pthread_atfork(BeforeFork, AfterFork, AfterForkInChild);
  return *live;
}

}  // namespace

Mutex::Mutex(OnFork on_fork) {
  const std::scoped_lock lock(Live().mutex);
  Live().all.emplace(this, on_fork);
}

Mutex::~Mutex() {
  const std::scoped_lock lock(Live().mutex);
  Live().all.erase(this);
}

}  // namespace cofactor
