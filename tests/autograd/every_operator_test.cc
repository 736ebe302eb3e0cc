// The transforms on each operator of the registry.
#include "support/item_by_item.h"
#include "support/rule_cases.h"

namespace cofactor::testing {
namespace {

using Names = std::vector<std::string>;
using ::testing::HasSubstr;

class EveryOperator : public DeviceTest {
 protected:
  static void ForEach(const std::vector<RuleCase>& cases,
                      const std::function<void(const RuleCase&, const Graph&)>& check) {
    for (size_t i = 0; i < cases.size(); ++i) {
      for (const bool named_dims : {false, true}) {
        SCOPED_TRACE(absl::StrCat(cases[i].op, ", case ", i, ", ", NameOf(cases[i].dtype),
                                  named_dims ? ", named dimensions" : ""));
        EXPECT_NO_THROW(check(cases[i], Must(cases[i].Build(named_dims))));
      }
    }
  }

  // Jacobians need real inputs. Forward mode on complex ones is part of CheckGradient.
  static std::vector<RuleCase> RealCases() {
    std::vector<RuleCase> cases = RuleCases();
    std::erase_if(cases, [](const RuleCase& one) { return one.dtype != kFloat64; });
    return cases;
  }

  // As many as the most common size of an axis, so that a mix-up of the two raises no error.
  static std::vector<NamedTensors> ItemsOf(const RuleCase& one) {
    return {one.Inputs(1), one.Inputs(2), one.Inputs(3)};
  }

  // The length of a Range, or the number of iterations that a Loop stacks, depends on the item.
  static bool IsRagged(const RuleCase& one, const absl::StatusOr<Graph>& batched) {
    if (batched.ok() || (one.op != "Range" && one.op != "Loop")) return false;
    EXPECT_THAT(ErrorOf(batched), HasSubstr("would differ between items"));
    return true;
  }

  static double ToleranceOf(const RuleCase& one) { return one.op == "Cast" ? 1e-6 : 1e-10; }
};

TEST_P(EveryOperator, ForwardModeAgreesWithReverseMode) {
  ForEach(RealCases(), [](const RuleCase& one, const Graph& graph) {
    const auto in = [&](JacobianMode mode) {
      return RunOnce(JacobianGraph(graph, {.mode = mode}), one.Inputs(), options());
    };
    EXPECT_TRUE(Agree(in(JacobianMode::kForward), in(JacobianMode::kReverse), ToleranceOf(one)));
  });
}

TEST_P(EveryOperator, VmapAgreesWithALoopForEachMixOfBatchedAndSharedInputs) {
  std::vector<RuleCase> cases = RuleCases();
  std::ranges::copy(DiscreteCases(), std::back_inserter(cases));
  Names without;
  for (const OpDef* op : Registry::Default().ops()) {
    if (op->domain != "test" && std::ranges::count(cases, op->name, &RuleCase::op) == 0)
      without.push_back(op->name);
  }
  // Items draw numbers of their own, and only a session makes the others, after any transform.
  EXPECT_THAT(without, ::testing::UnorderedElementsAre("Draw", "ConvRelu", "SumPool",
                                                       "UniformOfWords", "WarnIfIllConditioned"));
  ForEach(cases, [](const RuleCase& one, const Graph& graph) {
    for (size_t mix = 1; mix < size_t{1} << one.shapes.size(); ++mix) {
      Names shared;
      for (size_t i = 0; i < one.shapes.size(); ++i) {
        if ((mix >> i & 1) == 0) shared.push_back(absl::StrCat("x", i));
      }
      const absl::StatusOr<Graph> batched = VmapGraph(graph, {.shared = shared});
      if (IsRagged(one, batched)) continue;
      EXPECT_TRUE(Agree(RunOnce(batched, BatchOfItems(ItemsOf(one), shared), options()),
                        RunItemByItem(graph, ItemsOf(one), shared), ToleranceOf(one)))
          << "shared: " << ::testing::PrintToString(shared);
    }
  });
}

TEST_P(EveryOperator, TheJacobianOfABatchHasThoseOfItsItems) {
  ForEach(RealCases(), [](const RuleCase& one, const Graph& graph) {
    const absl::StatusOr<Graph> batched = VmapGraph(graph);
    // Its two inputs have batches of different names, so nothing shows that they stay apart.
    const bool is_unproven = one.op == "GridSample" && !graph[graph.inputs[0].value].type.shape();
    if (IsRagged(one, batched) || is_unproven) return;
    EXPECT_TRUE(Agree(
        RunOnce(JacobianGraph(batched, {.batch_dims = 1}), BatchOfItems(ItemsOf(one)), options()),
        RunItemByItem(JacobianGraph(graph), ItemsOf(one)), ToleranceOf(one)));
  });
}

// Whether ∂y[i, …]/∂x[j, …] is zero unless i = j.
bool IsBlockDiagonal(const Tensor& jacobian, size_t rank_of_y) {
  for (int64_t e = 0; const double derivative : Elements(Must(jacobian.As(kFloat64)))) {
    const Shape at = Unravel(e++, jacobian.shape());
    if (at[0] != at[rank_of_y] && derivative != 0) return false;
  }
  return true;
}

TEST_P(EveryOperator, BatchDimsAreAcceptedOnlyIfTheItemsDoNotMix) {
  int accepted = 0;
  int refused = 0;
  ForEach(RealCases(), [&](const RuleCase& one, const Graph& graph) {
    for (const auto& [x, unused] : one.Inputs()) {
      const JacobianOptions whole = {.wrt = {x}, .of = {"y0"}};
      JacobianOptions by_items = whole;
      by_items.batch_dims = 1;
      const absl::StatusOr<Session> session = Session::Create(JacobianGraph(graph, by_items));
      const bool is_accepted = session.ok() && session->Run(one.Inputs()).ok();
      ++(is_accepted ? accepted : refused);
      if (!is_accepted) continue;
      NamedTensors found = RunOnce(JacobianGraph(graph, whole), one.Inputs(), options());
      EXPECT_TRUE(IsBlockDiagonal(found["d_y0_d_" + x], found["y0"].shape().size())) << x;
    }
  });
  EXPECT_GT(accepted, 100);
  EXPECT_GT(refused, 100);
}

COFACTOR_TEST_ON_DEVICES(EveryOperator);

}  // namespace
}  // namespace cofactor::testing
