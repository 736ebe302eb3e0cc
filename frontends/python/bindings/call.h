// Calling the library from Python: statuses become exceptions, and long work leaves the GIL.
#pragma once

#include "absl/functional/function_ref.h"
#include "cofactor/runtime/status.h"
#include "module.h"

namespace cofactor::python {

void RaiseIfError(const absl::Status& status);

template <class T>
T ValueOrRaise(absl::StatusOr<T> result) {
  RaiseIfError(result.status());
  return *std::move(result);
}

// A WarningHandler for work inside WithoutGil, which issues the warning when the work is done.
void DeferWarning(std::string_view message);

// Lets other Python threads run during `work`, and signal handlers too. An exception from a
// handler, such as KeyboardInterrupt, cancels the runs in `work` and is raised here.
void WithoutGil(absl::FunctionRef<absl::Status()> work);

// Calls Python from inside WithoutGil. After an exception it returns an error for the work to end
// with, and WithoutGil raises that exception.
absl::Status WithGil(absl::FunctionRef<void()> work);

template <class Work>
auto ValueWithoutGil(Work work) {
  decltype(work()) result;
  WithoutGil([&] { return (result = work()).status(); });
  return *std::move(result);
}

}  // namespace cofactor::python
