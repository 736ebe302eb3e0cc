// Draw is a random operator as the user means it. It has no kernel: when a session is created,
// keys.cc writes it with UniformOfWords, an elementwise function of a key and a position.
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/elementwise/rules.h"
#include "cofactor/ops/random/random.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/kernel/scramble.h"
#include "cofactor/runtime/tensor/limits.h"

namespace cofactor {
namespace {

Value Draw(Value shape, DType dtype, bool normal, std::optional<double> seed) {
  // A file holds a seed as a float.
  Attributes attributes = {{"dtype", dtype}, {"normal", int64_t{normal}}};
  if (seed) attributes["seed"] = std::vector<double>{static_cast<float>(*seed)};
  return Apply("Draw", {shape}, std::move(attributes));
}

absl::StatusOr<DType> DrawType(DType /*of_shape*/, const Node& node) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    if (dtype == node.Int("dtype")) return dtype;
  }
  return Invalid("random numbers must be real floats");
}

absl::Status DrawShape(ShapeContext& context) {
  if (context.dims(0).size() != 1) return Invalid("the shape must be a vector");
  if (context.input(0).elements) return context.SetDims(*context.input(0).elements);
  const std::optional<int64_t> rank = context.dims(0)[0].size;
  if (rank > std::optional<int64_t>(kMaxRank)) return Invalid("the shape has too many entries");
  return rank ? context.SetDims(Dims(*rank)) : absl::OkStatus();
}

// Unsigned arithmetic on the bits of an int64, in the operators that the runtime has.
struct GraphBits {
  Value Word(uint64_t bits) const {
    return value.builder().Constant(Tensor::Scalar(static_cast<int64_t>(bits)));
  }
  GraphBits operator&(uint64_t mask) const { return {Apply("BitwiseAnd", {value, Word(mask)})}; }
  GraphBits operator*(uint64_t factor) const { return {value * Word(factor)}; }
  GraphBits operator^(GraphBits other) const {
    return {value + other.value - 2 * Apply("BitwiseAnd", {value, other.value})};
  }
  GraphBits operator>>(int shift) const {
    return GraphBits{(*this & ~0ULL << shift).value / Word(1ULL << shift)} & ~0ULL >> shift;
  }

  Value value;
};

// As functions::UniformOf.
std::vector<Value> UniformByIntegers(const Replacement& r) {
  const DType dtype = r.inputs[0].dtype();
  const auto word = [&](Value x) {
    const Value whole = dtype == kFloat32 ? Apply("BitCast", {x}, {{"to", kInt32}}) : x;
    return GraphBits{Cast(whole, kInt64)} & UINT32_MAX;
  };
  const Value both = (word(r.inputs[0]) * (1ULL << 32)).value + word(r.inputs[1]).value;
  const int digits = dtype == kFloat32 ? 24 : 53;
  return {Cast((Scramble(GraphBits{both}) >> (64 - digits)).value, dtype) *
          std::ldexp(1.0, -digits)};
}

}  // namespace

Value RandomUniform(Value shape, DType dtype, std::optional<double> seed) {
  if (!kHalfTypes.Has(dtype)) return Draw(shape, dtype, false, seed);
  // Rounding to the nearest could give 1.
  const double steps = 2 / EpsilonOf(dtype);
  return Cast(Floor(Draw(shape, kFloat32, false, seed) * steps) / steps, dtype);
}

Value RandomNormal(Value shape, DType dtype, std::optional<double> seed) {
  return Cast(Draw(shape, ComputedTypeOf(dtype), true, seed), dtype);
}

void DefineRandomOps(Registry& registry) {
  Define(registry, {.name = "Draw",
                    .domain = std::string(kInternalDomain),
                    .types = kInt64,
                    .inputs = {{.name = "shape", .by_value = true}},
                    .attributes = {{"dtype", 0}, {"normal", 0}, {"seed", std::vector<double>()}},
                    .shape_rule = DrawShape,
                    .type_rule = DrawType});

  Define(registry, {.name = "UniformOfWords",
                    .domain = std::string(kInternalDomain),
                    .types = kFloat32 | kFloat64,
                    .inputs = {{"high"}, {"low"}},
                    .shape_rule = BroadcastRule,
                    .batch_rule = EachElement,
                    .item_rule = ElementwiseWork,
                    .export_as = UniformByIntegers});
  registry.AddPass(
      [](Graph graph, const SessionOptions&) { return WithRandomKey(std::move(graph)); });
}

}  // namespace cofactor
