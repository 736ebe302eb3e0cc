#include "cofactor/runtime/cpu/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <system_error>
#include <thread>

#include "absl/base/no_destructor.h"

namespace cofactor {
namespace {

// Less work than this is not worth handing to another core.
constexpr double kCyclesPerThread = 20'000;
// Ranges for each thread: enough that a delayed thread does not hold up the rest.
constexpr int64_t kRangesPerThread = 16;
// Workers stay awake this long after a job, since the next node usually follows at once.
constexpr std::chrono::microseconds kSpinTime(200);

struct Job {
  void Work(int worker) {
    try {
      for (int64_t begin = next.fetch_add(grain); begin < count; begin = next.fetch_add(grain))
        body(begin, std::min(begin + grain, count), worker);
    } catch (...) {
      next = count;
      if (!failed.exchange(true)) exception = std::current_exception();
    }
  }

  absl::FunctionRef<void(int64_t, int64_t, int)> body;
  int64_t count;
  int64_t grain;
  int threads;
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr exception = {};
};

class ThreadPool {
 public:
  // The caller works too, and waits only for workers that have joined. So a job also finishes if
  // none does.
  void Run(Job& job, absl::FunctionRef<void()> while_waiting) {
    if (busy_.exchange(true)) return job.Work(0);
    StartWorkers(job.threads - 1);
    job_ = &job;
    ++generation_;
    generation_.notify_all();
    job.Work(0);
    job_ = nullptr;
    for (; joined_ != 0; std::this_thread::yield()) while_waiting();
    busy_ = false;
  }

 private:
  void StartWorkers(int count) {
    try {
      for (; workers_ < count; ++workers_)
        std::thread(&ThreadPool::Serve, this, workers_ + 1).detach();
    } catch (const std::system_error&) {
      return;  // the system has no more threads to give: go on with those there are
    }
  }

  [[noreturn]] void Serve(int worker) {
    while (true) {
      const int generation = generation_;
      ++joined_;
      if (Job* job = job_; job != nullptr && worker < job->threads) job->Work(worker);
      --joined_;
      const auto bedtime = std::chrono::steady_clock::now() + kSpinTime;
      while (generation_ == generation && std::chrono::steady_clock::now() < bedtime) {
      }
      generation_.wait(generation);
    }
  }

  std::atomic<bool> busy_ = false;
  std::atomic<Job*> job_ = nullptr;
  std::atomic<int> generation_ = 0;
  std::atomic<int> joined_ = 0;
  int workers_ = 0;
};

}  // namespace

int ThreadsWorthUsing(int threads, int64_t count, int64_t cycles_per_item) {
  const auto items = static_cast<double>(count);
  const double worth =
      std::min(items, items * static_cast<double>(cycles_per_item) / kCyclesPerThread);
  return static_cast<int>(std::clamp<double>(worth, 1, threads));
}

void ParallelFor(int threads, int64_t count, int64_t cycles_per_item,
                 absl::FunctionRef<void(int64_t, int64_t, int)> body,
                 absl::FunctionRef<void()> while_waiting) {
  if (count == 0) return;
  threads = ThreadsWorthUsing(threads, count, cycles_per_item);
  if (threads == 1) return body(0, count, 0);
  static absl::NoDestructor<ThreadPool> pool;
  // The child of a fork has none of the workers.
  [[maybe_unused]] static const int handled =
      pthread_atfork(nullptr, nullptr, [] { std::construct_at(pool.get()); });
  Job job{body, count, std::max<int64_t>(1, count / (threads * kRangesPerThread)), threads};
  pool->Run(job, while_waiting);
  if (job.exception) std::rethrow_exception(job.exception);
}

}  // namespace cofactor
