#include "cofactor/frontends/onnx/runtime_support.h"

#include "absl/base/no_destructor.h"
#include "absl/strings/str_split.h"
#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {
namespace {

// The types that all inputs and outputs of an operator may have, but for the inputs with types of
// their own. Where only float32 has a kernel, ONNX Runtime casts float16 by itself. Its Pow of
// integers is left out, since that goes through floats and does not wrap around.
TypeSet TypesWithKernels(std::string_view op) {
  static const absl::NoDestructor<std::map<std::string_view, TypeSet>> table([] {
    constexpr TypeSet kSingle = kFloat16 | kFloat32;
    constexpr TypeSet kFloats = kSingle | kFloat64;
    const std::pair<TypeSet, std::string_view> rows[] = {
        {kFloats | kIntegerTypes | kBool,
         "Cast Concat Expand Gather GatherElements GatherND Identity If Loop Reshape Scan Shape "
         "Slice Squeeze Transpose Unsqueeze"},
        {kFloats | kIndexTypes | kBool, "And Equal Greater Less Not Or Pad"},
        {kFloats | kIndexTypes,
         "Abs Add BitwiseAnd CumSum Div Draw Einsum MatMul Max Min Mod Mul Neg Range ReduceMax "
         "ReduceMean ReduceMin ReduceProd ReduceSum Sign Sub TopK Where"},
        {kFloat32 | kFloat64 | kIndexTypes, "ScatterElements ScatterND"},
        {kFloats | kInt64, "Trilu"},
        {kFloats,
         "Exp Floor Log LogSoftmax MaxPool Pow ReduceL2 ReduceLogSumExp Relu Round Sigmoid Sin "
         "Softmax Sqrt Tanh"},
        {kSingle,
         "Acos Acosh Asin Asinh Atan Atanh AveragePool Conv Cos Cosh Erf Gelu GridSample "
         "LayerNormalization Sinh Softplus"}};
    std::map<std::string_view, TypeSet> by_name;
    for (const auto& [types, names] : rows) {
      for (const std::string_view name : absl::StrSplit(names, ' ')) by_name[name] = types;
    }
    return by_name;
  }());
  return table->contains(op) ? table->at(op) : TypeSet();
}

// That fails there. Here it gives 0, which some expansions count on.
bool MayDivideIntegersByZero(const Graph& graph, const Node& node) {
  if (node.op->name != "Div" && node.op->name != "Mod") return false;
  const ValueInfo& divisor = graph[node.inputs[1]];
  if (!kIntegerTypes.Has(divisor.type.dtype)) return false;
  if (!divisor.constant.defined()) return true;
  const absl::StatusOr<Tensor> wide = divisor.constant.As(kInt64);
  return !wide.ok() || std::ranges::count(wide->values<int64_t>(), 0) > 0;
}

// In release 1.24, its optimiser merges these with a product into nodes that have no such kernel.
bool MayBeMergedInFloat64(const Graph& graph, const Node& node) {
  return (node.op->name == "Sigmoid" || node.op->name == "Transpose") &&
         graph.ElementType(node) == kFloat64 && !graph[node.inputs[0]].constant.defined();
}

}  // namespace

bool OnnxRuntimeRuns(const Graph& graph, const Node& node) {
  if (MayDivideIntegersByZero(graph, node) || MayBeMergedInFloat64(graph, node)) return false;
  const TypeSet types = TypesWithKernels(node.op->name);
  const auto fits = [&](ValueId id) { return id == kNoValue || types.Has(graph[id].type.dtype); };
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if ((node.op->control != nullptr || node.op->input(i).types.empty()) && !fits(node.inputs[i]))
      return false;
  }
  for (const auto& [name, body] : node.Subgraphs()) {
    const auto runs = [&](const Node& inner) { return OnnxRuntimeRuns(*body, inner); };
    if (!std::ranges::all_of(body->nodes, runs)) return false;
  }
  return std::ranges::all_of(node.outputs, fits);
}

}  // namespace cofactor
