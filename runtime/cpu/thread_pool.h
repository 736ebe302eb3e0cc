// The process's one thread pool.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace cofactor {

// How many threads ParallelFor will use at most, for sizing a workspace. Small work gets one.
int ThreadsWorthUsing(int threads, int64_t count, int64_t cycles_per_item);

// Calls body(begin, end, worker) on disjoint ranges that cover [0, count), and returns when all are
// done. Calls that overlap in time have different `worker`s, below ThreadsWorthUsing(). While
// another caller has the pool, the calling thread does all the work itself. An exception in `body`
// ends the work early, and is thrown again on the calling thread. Once that thread has nothing left
// to do, it calls `while_waiting` again and again.
void ParallelFor(
    int threads, int64_t count, int64_t cycles_per_item,
    absl::FunctionRef<void(int64_t begin, int64_t end, int worker)> body,
    absl::FunctionRef<void()> while_waiting = [] {});

}  // namespace cofactor
