// DUCC includes a header of this name for its locks. Ours are free in the child of a fork.
#pragma once

#include <condition_variable>

#include "cofactor/runtime/mutex.h"

namespace ducc0::detail_threading {

using Mutex = cofactor::Mutex;
using UniqueLock = std::unique_lock<std::mutex>;
using LockGuard = std::lock_guard<std::mutex>;
using CondVar = std::condition_variable;

inline thread_local bool in_parallel_region = false;

}  // namespace ducc0::detail_threading
