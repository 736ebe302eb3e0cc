// ONNX's composite operators, which are written with the primitives as a model is imported. They
// get their devices and gradients from those.
#pragma once

#include "cofactor/frontends/onnx/translate.h"
#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/nn/nn.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {

// A node that has been checked against its Expansion.
struct Call {
  // An input; empty if it is left out.
  Value operator[](size_t i) const { return i < inputs.size() ? inputs[i] : Value(); }

  // Whether the file gives an attribute. The others have their defaults.
  bool Has(std::string_view attribute) const { return node.attributes.contains(attribute); }
  template <class T>
  const T& Get(std::string_view attribute) const {
    return std::get<T>(attributes.find(attribute)->second);
  }
  int64_t Int(std::string_view attribute) const { return Get<int64_t>(attribute); }
  bool Flag(std::string_view attribute) const { return Int(attribute) != 0; }
  double Float(std::string_view attribute) const { return Get<double>(attribute); }
  const std::string& Text(std::string_view attribute) const { return Get<std::string>(attribute); }

  // An int64 vector of one element, as SizeAlong gives.
  Value Size(int64_t size) const { return node.builder.Vector({size}); }

  const FileNode& node;
  std::vector<Value> inputs;
  Attributes attributes;
};

// What an expansion returns: its outputs, or an error that need not name the node.
struct Expanded {
  Expanded(Value output) : outputs(std::vector{output}) {}
  Expanded(std::vector<Value> all) : outputs(std::move(all)) {}
  Expanded(absl::Status error) : outputs(std::move(error)) {}

  absl::StatusOr<std::vector<Value>> outputs;
};

inline constexpr int kUnlimited = INT32_MAX;

struct Bounds {
  int least;
  int most = least;
};

struct Expansion {
  std::string op;  // "Op" or "domain::Op"
  // Of the first input. Unless bool is among them, 16-bit floats are computed in float32: the
  // inputs are widened, and the first output is rounded once.
  TypeSet types;
  Bounds inputs;
  // With their defaults. A string lists its choices as "a|b|c", of which the first is the default.
  Attributes attributes;
  std::function<Expanded(const Call&)> expand;
  std::optional<Bounds> rank = {};  // of the first input, if it has to be known
  std::vector<std::string> required_attributes = {};
};

using Expansions = std::vector<Expansion>;

// Sorted by name.
const Expansions& AllExpansions();
// Null if there is none.
const Expansion* FindExpansion(std::string_view qualified_name);

// Refuses an attribute that is not among `declared`, is of another kind, or is none of its choices.
absl::Status CheckAttribute(const Attributes& declared, const std::string& name,
                            const Attribute& value);

// The builder takes its mistakes.
std::vector<Value> ExpandNode(const Expansion& expansion, const FileNode& node);

// An axis of x, counted from the front.
absl::StatusOr<int> AxisOf(Value x, int64_t axis);
// The integers from `begin` up to `end`.
Ints AxisRange(int64_t begin, int64_t end);
// Gives a value more axes of size 1 on the right.
Value WithTrailingAxes(Value x, int64_t count);
// The elements of a short integer input, if they are known at import.
std::optional<Shape> ConstantInts(Value list);

Expansions ActivationExpansions();
Expansions ArithmeticExpansions();
Expansions AttentionExpansions();
Expansions ConvolutionExpansions();
Expansions IndexExpansions();
Expansions MachineLearningExpansions();
Expansions NormalizationExpansions();
Expansions RandomExpansions();
Expansions RecurrentExpansions();
Expansions ReduceExpansions();
Expansions SamplingExpansions();
Expansions ShapeExpansions();
Expansions SignalExpansions();
Expansions TrainingExpansions();
Expansions VendorExpansions();

}  // namespace cofactor
