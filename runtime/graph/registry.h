#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "cofactor/runtime/graph/op_def.h"
#include "cofactor/runtime/kernel/fused_graph.h"
#include "cofactor/runtime/mutex.h"
#include "cofactor/runtime/session/session_options.h"

namespace cofactor {

// Applied to a graph when a session is created, before it is simplified.
using Pass = std::function<absl::StatusOr<Graph>(Graph, const SessionOptions&)>;

// The operators, kernels and passes of the process. Thread-safe. Nothing is ever removed, so the
// pointers that it returns stay valid.
class Registry {
 public:
  // Holds everything that is built in; embedders add to it.
  static Registry& Default();

  // Fails if the name is taken or the definition is incomplete.
  absl::Status AddOp(OpDef op);
  // For nodes whose type T is among `types`; a later kernel takes precedence. An operator with a
  // float32 kernel needs none for float16 and bfloat16: those are computed in float32.
  void AddKernel(std::string_view op, DeviceKind device, TypeSet types, KernelFactory factory);
  void AddPass(Pass pass);
  void SetFuser(DeviceKind device, Fuser fuser);
  // The kernels so far are ours. One of them may replace another without counting as an override.
  void MarkBuiltIn();
  // Takes the kernels and fusers of another registry. Those that are here keep their precedence.
  void AddBelow(Registry&& other);

  // Null if there is none.
  const OpDef* FindOp(std::string_view name) const;
  const KernelFactory* FindKernel(const OpDef& op, DeviceKind device, DType type) const;
  // Whether that kernel is an embedder's, in the place of another. Its nodes are then never fused.
  bool IsOverridden(const OpDef& op, DeviceKind device, DType type) const;

  // Sorted by name.
  std::vector<const OpDef*> ops() const;
  std::vector<Pass> passes() const;
  // Empty if there is none.
  Fuser fuser(DeviceKind device) const;

 private:
  struct KernelEntry {
    DeviceKind device;
    TypeSet types;
    KernelFactory factory;
    bool is_built_in = false;
  };

  mutable Mutex mutex_;
  std::map<std::string, OpDef, std::less<>> ops_;
  std::map<std::string, std::deque<KernelEntry>, std::less<>> kernels_;
  std::vector<Pass> passes_;
  std::map<DeviceKind, Fuser> fusers_;
};

}  // namespace cofactor
