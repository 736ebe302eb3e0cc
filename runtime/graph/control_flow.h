// How an operator with subgraphs meets the runtime. If its shapes stay the same, fusion may make it
// part of a kernel. Otherwise its node is a stage of its own, run by the host, and each call of a
// subgraph is planned for the shapes that it then has.
#pragma once

#include <memory_resource>

#include "absl/functional/function_ref.h"
#include "cofactor/runtime/graph/value.h"

namespace cofactor {

// For a run, whose executor keeps the memory of those that are long.
using TensorList = absl::InlinedVector<Tensor, 8, std::pmr::polymorphic_allocator<Tensor>>;

struct ControlRun {
  // Runs a subgraph of the node, and waits for it. The captures are supplied.
  using Call = absl::FunctionRef<absl::StatusOr<TensorList>(std::string_view attribute,
                                                            TensorList parameters)>;

  const Node& node;
  std::span<const Tensor> inputs;  // on any device; undefined where one is left out
  Device device;
  Call call;
  absl::FunctionRef<absl::StatusOr<Tensor>(DType, const Shape&, Device)> allocate;
  TensorList::allocator_type lists;
  // In a rehearsal tensors have shapes and no values. It calls each subgraph that a run might.
  bool is_rehearsal;
};

// Takes a subgraph whose inputs have known shapes. Fails unless all its shapes follow from those.
using SubgraphSimplifier = absl::FunctionRef<absl::StatusOr<Subgraph>(Graph)>;

struct ControlFlow {
  // Checks a node whose subgraphs are known to fit their captures, and gives its outputs' types.
  absl::StatusOr<std::vector<TensorType>> (*infer)(const Graph&, const Node&);
  absl::StatusOr<TensorList> (*run)(const ControlRun&);
  // Adds a node, whose inputs have known shapes, with its subgraphs simplified for those. An error
  // says why its shapes are not known before the run.
  absl::StatusOr<std::vector<Value>> (*specialise)(GraphBuilder&, Node, SubgraphSimplifier);
};

}  // namespace cofactor
