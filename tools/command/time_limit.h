#pragma once

#include <condition_variable>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <thread>

#include "cofactor/cofactor.h"

namespace cofactor::command {

// Stops the runs of this thread after `limit`. Work that is still going a second later, such as one
// long node, ends with the process and the exit status 1.
class TimeLimit {
 public:
  explicit TimeLimit(std::chrono::duration<double> limit)
      : scope_(limit), watchdog_([limit](const std::stop_token& done) { Watch(limit, done); }) {}

 private:
  static void Watch(std::chrono::duration<double> limit, const std::stop_token& done) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, done, limit + std::chrono::seconds(1),
                                           [] { return false; });
    if (done.stop_requested()) return;
    std::cerr << "cofactor: " << OutOfTime(limit).message() << '\n';
    std::_Exit(1);
  }

  CancellationScope scope_;
  std::jthread watchdog_;
};

}  // namespace cofactor::command
