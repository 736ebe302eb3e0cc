// An operator's C rule writes a node of any size as loops. An operator that has none is written
// from its item rule.
#pragma once

#include "absl/strings/substitute.h"
#include "cofactor/ops/fusion/c/code.h"
#include "cofactor/ops/fusion/c/routines.h"
#include "cofactor/runtime/graph/batch_rule.h"
#include "cofactor/runtime/kernel/kernel.h"
#include "cofactor/runtime/kernel/strided.h"

namespace cofactor::c {

// The body of the function of one node. Its arrays are in0, in1, ... and out0, out1, ..., and no
// output overlaps another array. It returns 1 if its check fails.
class Function {
 public:
  // For each operand of a walk its offset, and then the number of steps so far.
  using Offsets = std::vector<std::string>;

  struct Scratch {
    DType dtype;
    int64_t count;
  };

  Function(const KernelRequest& request, DType dtype, Routines& routines)
      : request(request), dtype(dtype), routines_(routines) {}

  // Statements, in the notation of routines.h and with $0, $1, ... for the arguments.
  void Add(std::string_view statements, const auto&... arguments) {
    code_.Add(As(dtype, absl::Substitute(statements, arguments...)));
  }
  // For text in which @T is another type than the node's.
  std::string As(DType other, std::string_view text) { return routines_.Expand(text, other); }

  // Loops around what `body` adds.
  template <int kOperands>
  void For(const Strided<kOperands>& walk, absl::FunctionRef<void(const Offsets&)> body) {
    std::vector<Shape> strides;
    for (const auto& own : walk.strides) strides.emplace_back(own, own + walk.rank);
    if (walk.count > 0) For(Shape(walk.sizes, walk.sizes + walk.rank), strides, body);
  }
  void For(const Shape& sizes, std::vector<Shape> strides,
           absl::FunctionRef<void(const Offsets&)> body);
  void For(int64_t count, absl::FunctionRef<void(const std::string& index)> body);

  // Declares `sum`, and adds up in it the `count` terms that `loops` hands to `term`. A long sum
  // goes by pairs.
  using Term = absl::FunctionRef<void(std::string_view)>;
  void Sum(int64_t count, absl::FunctionRef<void(Term term)> loops);

  // The name of an array in the workspace.
  std::string NewScratch(DType type, int64_t count);

  const Code& code() const { return code_; }
  const std::vector<Scratch>& scratch() const { return scratch_; }

  const KernelRequest& request;
  const DType dtype;  // the node's T

 private:
  Routines& routines_;
  Code code_;
  std::vector<Scratch> scratch_;
  int open_loops_ = 0;
};

class GraphWriter;
struct Array;
using Arrays = std::vector<std::shared_ptr<const Array>>;

struct Rule {
  std::function<absl::Status(Function&)> write = {};
  std::string failure = "its check has failed";  // for the list of codes
  // In place of `write`, for a node that is part of the model's own function, such as a loop. It
  // returns the outputs.
  absl::StatusOr<Arrays> (*write_inline)(GraphWriter&, const NodeView&, const Arrays&) = nullptr;
};

// Those of the built-in operators, from ops/<family>/c/rules.cc.
class Rules {
 public:
  Rules();

  void Add(std::initializer_list<std::string_view> ops, const Rule& rule);
  // One that writes nothing, if there is none.
  const Rule& For(const Node& node) const;

 private:
  std::map<const OpDef*, Rule> rules_;
  Rule none_;
};

}  // namespace cofactor::c
