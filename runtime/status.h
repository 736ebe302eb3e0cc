// Helpers for absl::Status. The code of a status says whose fault it is:
//   InvalidArgument, NotFound, Unimplemented, Unavailable   an unusable model, input or request
//   FailedPrecondition, OutOfRange                          the run failed on the data it was given
//   ResourceExhausted, Internal                             the machine failed
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define COFACTOR_RETURN_IF_ERROR(expression)                                   \
  do {                                                                         \
    if (absl::Status outcome_ = (expression); !outcome_.ok()) return outcome_; \
  } while (false)

#define COFACTOR_JOIN_(a, b) a##b
#define COFACTOR_JOIN(a, b) COFACTOR_JOIN_(a, b)

#define COFACTOR_ASSIGN_OR_RETURN(target, expression)                                           \
  auto COFACTOR_JOIN(result_, __LINE__) = (expression);                                         \
  if (!COFACTOR_JOIN(result_, __LINE__).ok()) return COFACTOR_JOIN(result_, __LINE__).status(); \
  target = *std::move(COFACTOR_JOIN(result_, __LINE__))

namespace cofactor {

template <class... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <class... Parts>
absl::Status Unsupported(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

// Puts "context: " before the message of an error.
inline absl::Status Annotate(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

template <class T>
absl::StatusOr<T> Annotate(absl::StatusOr<T> result, std::string_view context) {
  if (result.ok()) return result;
  return Annotate(result.status(), context);
}

}  // namespace cofactor
