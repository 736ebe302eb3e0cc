// The subcommands. Each prints its results, and returns what went wrong.
#pragma once

#include <string>
#include <vector>

#include "cofactor/cofactor.h"

namespace cofactor::command {

// The flags of every subcommand.
struct Arguments {
  std::string model;
  std::vector<std::string> folders;
  std::vector<std::string> inputs;
  std::vector<std::string> dims;
  std::string output;
  std::string name;
  std::string profile;
  std::string plan;  // "steps" or "ir", if it is asked for
  SessionOptions session;
  GradientOptions gradient;
  std::string tangent_suffix = JvpOptions().suffix;
  int batch_dims = 0;
  JacobianMode mode = JacobianMode::kAuto;
  VmapOptions vmap;
  LeastSquaresOptions least_squares;
  std::vector<std::string> plus;
  FitOptions fit;
  int order = 1;
  bool strict = false;
  bool json = false;
  bool dot = false;
};

absl::Status Run(const Arguments& arguments);
absl::Status WriteGradient(const Arguments& arguments);
absl::Status WriteJvp(const Arguments& arguments);
absl::Status WriteJacobian(const Arguments& arguments);
absl::Status WriteHessian(const Arguments& arguments);
absl::Status WriteVmap(const Arguments& arguments);
absl::Status WriteForOnnxRuntime(const Arguments& arguments);
absl::Status WriteLeastSquares(const Arguments& arguments);
absl::Status Compile(const Arguments& arguments);
absl::Status Gradcheck(const Arguments& arguments);
absl::Status Train(const Arguments& arguments);
absl::Status Test(const Arguments& arguments);
absl::Status Bench(const Arguments& arguments);
absl::Status Inspect(const Arguments& arguments);

// 0 for success, 2 for an unusable model, input or request, and 1 if a run or a check failed.
inline int ExitStatusOf(const absl::Status& status) {
  if (status.ok()) return 0;
  return absl::IsInvalidArgument(status) || absl::IsNotFound(status) ||
                 absl::IsUnimplemented(status) || absl::IsUnavailable(status)
             ? 2
             : 1;
}

}  // namespace cofactor::command
