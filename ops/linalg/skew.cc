// The worked example of docs/adding-an-operator.md.
#include "cofactor/ops/fusion/ir/symbol.h"
#include "cofactor/ops/linalg/definitions.h"
#include "cofactor/ops/register.h"

namespace cofactor {
namespace {

// For numbers in the kernel, and for symbols in the item rule.
template <class T>
std::array<T, 9> SkewOf(const T* v) {
  const T zero(0);
  return {zero, zero - v[2], v[1], v[2], zero, zero - v[0], zero - v[1], v[0], zero};
}

absl::Status SkewShape(ShapeContext& context) {
  Dims dims = context.dims(0);
  if (dims.empty() || dims.back().Contradicts(3)) return Invalid("its last dimension must be 3");
  dims.back() = 3;
  dims.emplace_back(3);
  return context.SetDims(dims);
}

ItemRanks SkewBatch(const NodeView& /*view*/) { return {.inputs = {1}, .output = 2}; }

ItemWork SkewWork(const NodeView& /*view*/) {
  const auto skew = [](const std::vector<fusion::Numbers>& inputs) {
    const std::array matrix = SkewOf(inputs[0].data());
    return fusion::Numbers(matrix.begin(), matrix.end());
  };
  return {{.record = fusion::Formula(skew), .cost = 9}};
}

template <class T>
Kernel SkewKernel(const KernelRequest& request) {
  return {[count = request.inputs[0].size() / 3](const KernelArgs& args) {
    for (int64_t item = 0; item < count; ++item)
      std::ranges::copy(SkewOf(args.in<T>(0) + 3 * item), args.out<T>(0) + 9 * item);
    return absl::OkStatus();
  }};
}

}  // namespace

void DefineSkew(Registry& registry) {
  Define(registry, {.name = "Skew",
                    .domain = std::string(kLinalgDomain),
                    .types = kFloatTypes,
                    .inputs = {{"v"}},
                    .shape_rule = SkewShape,
                    .batch_rule = SkewBatch,
                    .item_rule = SkewWork});
  registry.AddKernel("Skew", DeviceKind::kCpu, kFloat32, SkewKernel<float>);
  registry.AddKernel("Skew", DeviceKind::kCpu, kFloat64, SkewKernel<double>);
}

}  // namespace cofactor
