// Writes the body of a model's function: a call for each region and for each other node.
#pragma once

#include "cofactor/ops/fusion/c/memory.h"
#include "cofactor/ops/fusion/c/rule.h"
#include "cofactor/ops/fusion/partition/cost_model.h"

namespace cofactor::c {

class GraphWriter {
 public:
  // `names` has those of the function and of its parameters.
  GraphWriter(const Rules& rules, const fusion::CostModel& costs, Names names)
      : names(std::move(names)), rules_(rules), costs_(costs) {}

  // Takes a simplified graph whose shapes are all known, and returns its outputs. They may be among
  // its inputs.
  absl::StatusOr<Arrays> Write(const Graph& graph, const Arrays& inputs);

  ArrayPtr Allocate(const TensorType& type) {
    return memory.Allocate(type.dtype, Product(*type.shape()));
  }
  void Copy(const Array& target, const Array& source, const TensorType& type);
  ArrayPtr CopyOf(const Array& source, const TensorType& type);

  // What the function returns if a check of this node fails.
  int FailureCode(const Node& node, std::string_view failure);

  Names names;
  Routines routines;
  Memory memory{names};
  Code code;
  std::string functions;              // that `code` calls
  std::vector<std::string> failures;  // by their code, from 1
  int64_t unrolled = 0;               // the instructions of all regions

 private:
  struct Parameter {
    std::string type;
    std::string name;
    std::string argument;
  };

  absl::StatusOr<Arrays> WriteNode(const Graph& graph, const Node& node, const Arrays& inputs,
                                   const std::vector<bool>& used);
  absl::StatusOr<Arrays> WriteByRule(const Rule& rule, const Graph& graph, const Node& node,
                                     const Arrays& inputs, const std::vector<bool>& used);
  absl::StatusOr<Arrays> WriteByItems(const Graph& graph, const Node& node, const Arrays& inputs);
  Arrays WriteRegion(const fusion::RecordedRegion& region, const Graph& graph,
                     const Arrays& inputs);
  // Defines a function with those of the parameters that it mentions, and returns its call.
  std::string Define(std::string_view wish, const Code& body,
                     const std::vector<Parameter>& parameters);

  const Rules& rules_;
  const fusion::CostModel& costs_;
  std::map<std::string, std::string> function_names_;  // by their text
};

}  // namespace cofactor::c
