// Runs, for ONNX Runtime, one node that holds a model: see frontends/onnx/parts.h.
#pragma once

#include <onnxruntime_c_api.h>

#include <mutex>

#include "cofactor/runtime/session/session.h"

namespace cofactor::onnxruntime {

class PartKernel {
 public:
  static absl::StatusOr<std::unique_ptr<PartKernel>> Create(const OrtApi& api,
                                                            const OrtKernelInfo& info);
  PartKernel(const OrtApi& api, Graph graph) : api_(api), graph_(std::move(graph)) {}

  // Thread-safe.
  absl::Status Run(OrtKernelContext& context);

  const OrtApi& api() const { return api_; }

 private:
  const OrtApi& api_;
  // The graph becomes the session in the first run, since only a run shows the number of threads.
  Graph graph_;
  std::once_flag first_run_;
  absl::StatusOr<Session> session_;
};

}  // namespace cofactor::onnxruntime
