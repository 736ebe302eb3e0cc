#include "call.h"

#include <unistd.h>

#include "cofactor/runtime/kernel/cancellation.h"

namespace cofactor::python {
namespace {

// Good to a few milliseconds, and quicker to read than the clocks of <chrono>.
std::chrono::nanoseconds RoughTime() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

// Taking the GIL from a busy thread costs 5 ms, so it is done seldom.
constexpr std::chrono::milliseconds kSignalInterval(100);

PyObject* linalg_error = nullptr;
thread_local std::vector<std::string> deferred_warnings;

PyObject* ExceptionFor(absl::StatusCode code) {
  using enum absl::StatusCode;
  switch (code) {
    case kInvalidArgument: return PyExc_ValueError;
    case kNotFound: return PyExc_FileNotFoundError;
    case kUnimplemented: return PyExc_NotImplementedError;
    case kFailedPrecondition: return linalg_error;
    case kOutOfRange: return PyExc_IndexError;
    case kResourceExhausted: return PyExc_MemoryError;
    case kDeadlineExceeded: return PyExc_TimeoutError;
    default: return PyExc_RuntimeError;
  }
}

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    current = outer_;
    Acquire();
  }

  // Leaves an exception of `work` pending.
  absl::Status Hold(absl::FunctionRef<void()> work) {
    Acquire();
    try {
      work();
    } catch (nb::python_error& error) {
      error.restore();
    } catch (const std::exception& error) {
      PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    const bool raised = PyErr_Occurred() != nullptr;
    thread_ = PyEval_SaveThread();
    return raised ? absl::CancelledError() : absl::OkStatus();
  }

  absl::Status HandleSignals() {
    if (RoughTime() < next_look_) return absl::OkStatus();
    const absl::Status status = Hold([] { PyErr_CheckSignals(); });
    next_look_ = RoughTime() + kSignalInterval;
    return status;
  }

  static inline thread_local ReleasedGil* current = nullptr;

 private:
  // An interpreter that is shutting down ends a daemon thread here by unwinding its stack, which
  // would abort the process at the first noexcept function. So the thread waits for the exit.
  void Acquire() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      while (true) pause();
    }
  }

  ReleasedGil* outer_ = std::exchange(current, this);
  PyThreadState* thread_ = PyEval_SaveThread();
  std::chrono::nanoseconds next_look_ = RoughTime() + kSignalInterval;
};

}  // namespace

// %s replaces what is not UTF-8, as a name from a model may be.
void RaiseIfError(const absl::Status& status) {
  if (status.ok()) return;
  PyErr_Format(ExceptionFor(status.code()), "%s", std::string(status.message()).c_str());
  throw nb::python_error();
}

void DeferWarning(std::string_view message) { deferred_warnings.emplace_back(message); }

void WithoutGil(absl::FunctionRef<absl::Status()> work) {
  const absl::Status status = [&] {
    ReleasedGil released;
    const CancellationScope scope([&] { return released.HandleSignals(); });
    return work();
  }();
  for (const std::string& warning : std::exchange(deferred_warnings, {})) {
    if (PyErr_Occurred() == nullptr)
      PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", warning.c_str());
  }
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  RaiseIfError(status);
}

absl::Status WithGil(absl::FunctionRef<void()> work) { return ReleasedGil::current->Hold(work); }

void BindErrors(nb::module_& module) {
  const nb::object base = nb::module_::import_("numpy.linalg").attr("LinAlgError");
  linalg_error = PyErr_NewExceptionWithDoc(
      "cofactor.LinAlgError", "A matrix is singular, not positive definite, or of the wrong shape.",
      base.ptr(), nullptr);
  module.attr("LinAlgError") = nb::handle(linalg_error);
}

}  // namespace cofactor::python
