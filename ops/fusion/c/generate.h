// A model as C99 that needs no heap and no library but the standard one: see docs/deployment.md.
#pragma once

#include "cofactor/runtime/graph/graph.h"
#include "cofactor/runtime/session/session_options.h"

namespace cofactor {

struct COptions {
  std::string name = {};  // of the function; by default "model", or the stem of the file
  std::map<std::string, int64_t> dims = {};  // the sizes of named dimensions
  NamedTensors constants = {};               // inputs that are fixed, and so no parameters
  OnFailure on_failure = OnFailure::kError;
  // Unrolls the work on small values. Without that, the code is smaller and slower.
  bool fuse = true;
};

struct CFiles {
  std::string header;
  std::string source;  // which repeats the header, and so does not need it
};

absl::StatusOr<CFiles> GenerateC(absl::StatusOr<Graph> model, const COptions& options = {});

}  // namespace cofactor
