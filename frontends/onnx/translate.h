// Turns ONNX's nodes into ours. Nothing after this knows of opsets or of other vendors' domains.
#pragma once

#include <functional>

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// Vjp, Jvp and Vmap, by which the PyTorch exporter asks for transforms. They are applied as a model
// is read, and no saved file has them.
inline constexpr std::string_view kTransformDomain = "cofactor.transforms";

inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
inline constexpr std::string_view kGradientOp = "ai.onnx.preview.training::Gradient";
// A state is an entry of the model's metadata: this and the name of an input, with the name of the
// output that updates it.
inline constexpr std::string_view kStateKey = "cofactor.state.";
// In the metadata of a node, for Node::is_derivative.
inline constexpr std::string_view kDerivativeKey = "cofactor.derivative";
// On a node from a function's body: the version of its domain, in place of the model's.
inline constexpr std::string_view kOpsetAttribute = "cofactor opset";

// A node of a file, with its inputs looked up and its attributes read.
struct FileNode {
  GraphBuilder& builder;
  std::string op;
  int64_t opset;  // of its domain
  std::vector<Value> inputs;
  Attributes attributes;
  std::vector<std::string> output_names;  // empty where an output is left out
  std::string name = {};
};

// Returns the node's outputs. The builder takes its mistakes.
using Translator = std::function<absl::StatusOr<std::vector<Value>>(FileNode)>;

// Empty if the operator is not supported. The standard domain is "".
Translator FindTranslator(std::string_view domain, std::string_view op);

// The attributes that an operator may have at an opset, in the form of Expansion::attributes.
Attributes DeclaredAttributes(std::string_view domain, std::string_view op, int64_t opset);

// An attribute that holds numbers. Floats become float32.
absl::StatusOr<Tensor> AttributeAsTensor(const Attribute& attribute);

// A list of strings reaches a Translator as one string, in which each ends with a zero.
std::vector<std::string> SplitStrings(std::string_view joined);

// "Op" or "domain::Op".
std::string QualifiedName(std::string_view domain, std::string_view op);

// A supported operator that this one may have been meant to be, or "".
std::string NearMiss(std::string_view domain, std::string_view op);

}  // namespace cofactor
