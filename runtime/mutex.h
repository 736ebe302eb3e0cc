#pragma once

#include <mutex>

namespace cofactor {

// A mutex that is free in the child of a fork. The child has none of its parent's other threads, so
// an ordinary mutex that one of them held would stay locked for good.
class Mutex : public std::mutex {
 public:
  enum class OnFork {
    kWait,     // fork() waits until nobody holds it, so the child finds whole what it guards
    kRelease,  // for a mutex that is held for long, and guards no data
  };

  explicit Mutex(OnFork on_fork = OnFork::kWait);
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
  ~Mutex();
};

}  // namespace cofactor
