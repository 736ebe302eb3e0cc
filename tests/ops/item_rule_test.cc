// Batch rules, item rules and item programs, as the author of an operator meets them.
#include "support/device_test.h"

namespace cofactor::testing {
namespace {

using Symbols = fusion::Numbers;
using fusion::ScalarOp;
using ::testing::HasSubstr;

// y = the sum of squares along the last axis, by its kernel. `formula` is its item rule.
std::string RegisterSumOfSquares(const std::string& name, Symbols (*formula)(const Symbols&)) {
  Registry& registry = Registry::Default();
  if (registry.FindOp(name) != nullptr) return name;
  const absl::Status added = registry.AddOp(
      {.name = name,
       .domain = "test",
       .types = kFloat64,
       .inputs = {{"X"}},
       .shape_rule =
           [](ShapeContext& c) { return c.SetDims({c.dims(0).begin(), c.dims(0).end() - 1}); },
       .batch_rule = [](const NodeView&) { return ItemRanks{{1}, 0}; },
       .item_rule =
           [formula](const NodeView& view) {
             const auto work = [formula](const auto& in) { return formula(in[0]); };
             return ItemWork{{fusion::Formula(work), view.shape(0).back()}};
           }});
  EXPECT_EQ(ErrorOf(added), "no error");
  return name;
}

Symbols SumOfSquares(const Symbols& x) {
  fusion::Number sum(0);
  for (const fusion::Number element : x) sum = MulAdd(element, element, sum);
  return {sum};
}

KernelFactory Giving(double value) {
  return [value](const KernelRequest& request) {
    return Kernel{[value, size = request.outputs[0].size()](const KernelArgs& args) {
      std::fill_n(args.out<double>(0), size, value);
      return absl::OkStatus();
    }};
  };
}

absl::StatusOr<Tensors> RootOf(const std::string& op, const SessionOptions& options) {
  const Tensors x = {Make({2, 2}, {3, 4, 5, 12})};
  const auto graph = [&](const Values& in) { return Values{Sqrt(Apply(op, {-in[0]}))}; };
  return RunInOrder(Must(Session::Create(GraphOf(graph, x), options)), x);
}

class OwnOperator : public DeviceTest {};

TEST_P(OwnOperator, IsFusedByItsRules) {
  const std::string op = RegisterSumOfSquares("Squares", SumOfSquares);
  EXPECT_THAT(Must(RootOf(op, options()))[0], Holds({2}, {5, 13}));
}

TEST_P(OwnOperator, WithAFaultyItemRuleGetsAnError) {
  EXPECT_THAT(ErrorOf(RootOf(RegisterSumOfSquares("TooMany", [](const Symbols& x) { return x; }),
                             options())),
              HasSubstr("TooMany \"n\": its item rule must give 1 numbers for output 0"));
  const auto unknown = [](const Symbols& x) { return Symbols{Call("Exp(); //", x[0])}; };
  EXPECT_THAT(ErrorOf(RootOf(RegisterSumOfSquares("Unknown", unknown), options())),
              HasSubstr("is no elementwise function of 1 real numbers"));
}

COFACTOR_TEST_ON(OwnOperator, ::testing::Values("fused", "fused_cuda"));

TEST(OverriddenKernel, IsNotFusedAway) {
  const std::string op = RegisterSumOfSquares("Overridden", SumOfSquares);
  Registry::Default().AddKernel(op, DeviceKind::kCpu, kFloat64, Giving(1));
  EXPECT_THAT(Must(RootOf(op, {}))[0], Holds({2}, {5, 13}));
  Registry::Default().AddKernel(op, DeviceKind::kCpu, kFloat64, Giving(49));
  EXPECT_THAT(Must(RootOf(op, {}))[0], Holds({2}, {7, 7}));
}

TEST(OverriddenKernel, OfABuiltInOperatorIsNeitherFusedNorRewritten) {
  const auto runs_own_kernel = [] {
    Registry::Default().AddKernel("MatMul", DeviceKind::kCpu, kFloat64, Giving(7));
    const Tensors x = {Make({2, 2}, {1, 2, 3, 4})};
    const auto graph = [](const Values& in) {
      return Values{-MatMul(MatrixTranspose(in[0]), -in[0])};
    };
    return Elements(Must(RunInOrder(Must(Session::Create(GraphOf(graph, x))), x))[0]) ==
           std::vector(4, -7.0);
  };
  EXPECT_EXIT(std::_Exit(runs_own_kernel() ? 0 : 1), ::testing::ExitedWithCode(0), "");
}

TEST(BuiltInKernels, OverrideNone) {
  for (const OpDef* op : Registry::Default().ops()) {
    for (const DType dtype : op->domain == "test" ? TypeSet().List() : op->types.List())
      EXPECT_FALSE(Registry::Default().IsOverridden(*op, DeviceKind::kCpu, dtype)) << op->name;
  }
}

TEST(BatchRules, AreThereForEveryKernelThatHasABatch) {
  std::vector<std::string> without;
  for (const OpDef* op : Registry::Default().ops()) {
    const auto has_kernel = [&](DType dtype) {
      return Registry::Default().FindKernel(*op, DeviceKind::kCpu, dtype) != nullptr;
    };
    if (op->domain != "test" && !op->batch_rule &&
        std::ranges::any_of(op->types.List(), has_kernel))
      without.push_back(op->name);
  }
  // The first two mix all of their items, and the last is only there when fusion is off.
  EXPECT_THAT(without,
              ::testing::UnorderedElementsAre("RowOrder", "ScatterND", "WarnIfIllConditioned"));
}

fusion::ItemProgram DoubledPlusItsExp() {
  fusion::ItemProgram program{
      .dtype = kFloat32, .inputs = {{0, kFloat32, 1}}, .outputs = {{1, kFloat32, 1}}};
  fusion::Recorder recorder(program);
  const auto x = fusion::Number::Of(recorder.Append({ScalarOp::kLoad}));
  const fusion::Number y = x * fusion::Number(2) + Call("Exp", fusion::Number(2) * x);
  recorder.Append({ScalarOp::kStore, {y.id, -1, -1, -1}});
  return program;
}

TEST(ItemProgram, HoldsEachConstantAndInstructionOnce) {
  EXPECT_EQ(ToString(DoubledPlusItsExp()), R"(in0: float32[1]
out0: float32[1]
v0 = in0[0]
v1 = 2
v2 = v1 * v0
v3 = Exp(v2)
v4 = v2 + v3
out0[0] = v4
)");
}

TEST(ItemProgram, IsRefusedByTheCheckerIfItIsIllFormed) {
  const auto error_after = [](void (*damage)(std::vector<fusion::Instruction>&)) {
    fusion::ItemProgram program = DoubledPlusItsExp();
    damage(program.code);
    return ErrorOf(Check(program));
  };
  EXPECT_EQ(error_after([](auto&) {}), "no error");
  EXPECT_THAT(error_after([](auto& code) { code[2].operands[1] = 4; }), HasSubstr("it reads v4"));
  EXPECT_THAT(error_after([](auto& code) { code[2].operands[1] = -1; }),
              HasSubstr("number of operands"));
  EXPECT_THAT(error_after([](auto& code) { code[0].element = 1; }), HasSubstr("has no element 1"));
  EXPECT_THAT(error_after([](auto& code) { code[3].target = 1; }), HasSubstr("no function 1"));
  EXPECT_THAT(error_after([](auto& code) { code.pop_back(); }),
              HasSubstr("each element of out0 once"));
}

}  // namespace
}  // namespace cofactor::testing
