#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

absl::Status RequireRule(ShapeContext& context) {
  if (std::ranges::count(context.input(1).constant.values<bool>(), false) > 0)
    return Invalid(context.node().Get<std::string>("message"));
  context.output(0).elements = context.input(0).elements;
  context.output(0).type.dims = context.input(0).type.dims;
  return absl::OkStatus();
}

std::vector<Value> RequireAsFailingReshape(const Replacement& r) {
  const Value failures = Reshape(Sum(Cast(Not(r.inputs[1]), kInt64)), Shape{1});
  const Value empty = [&] {
    const GraphBuilder::Scope scope(
        r.builder, absl::StrCat(r.node.name, kCheckMark, r.node.Get<std::string>("message"), "]"));
    return r.builder.Apply("Reshape", {r.builder.Vector({}), failures}, {{"allowzero", 1}},
                           /*check=*/true)[0];
  }();
  return {Expand(r.inputs[0], empty)};
}

}  // namespace

Value Require(Value x, Value condition, std::string message) {
  return ApplyAll("Require", {x, condition}, {{"message", std::move(message)}}, /*check=*/true)[0];
}

Value RequireEqual(Value x, Value sizes, Value others, std::string message) {
  if (!x) return x;
  const std::optional<Dims> a = sizes.info().elements;
  const std::optional<Dims> b = others.info().elements;
  if (a && b && SameDims(*a, *b)) return x;
  const bool differ = a && b && !std::ranges::equal(*a, *b, std::not_fn(&Dim::Contradicts));
  return Require(x, differ ? x.builder().Scalar(0, kBool) : Equal(sizes, others),
                 std::move(message));
}

void DefineRequire(Registry& registry) {
  Define(registry,
         {.name = "Require",
          .domain = std::string(kInternalDomain),
          .types = kAllTypes,
          .inputs = {{.name = "data", .any_rank = true},
                     {.name = "condition", .types = kBool, .by_value = true, .any_rank = true}},
          .attributes = {{"message", ""}},
          .shape_rule = RequireRule,
          .lower = [](const Replacement& r) { return std::vector{r.inputs[0]}; },
          .export_as = RequireAsFailingReshape,
          .aliases_input = true});
}

}  // namespace cofactor
