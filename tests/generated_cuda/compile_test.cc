// NVRTC needs no GPU, so the sources that fusion writes for one are compiled wherever CUDA is
// built.
#include <set>

#include "cofactor/ops/fusion/cuda/gpu_fusion.h"
#include "cofactor/runtime/session/prepare.h"
#include "cofactor/runtime/session/stages.h"
#include "support/device_test.h"

namespace cofactor::testing {
namespace {

constexpr int kSharedBytesOfHopper = 227 << 10;

// Those of the graph and of its subgraphs, where shapes are known once each open size is `batch`.
void AddSources(Graph graph, int64_t batch, std::set<std::string>& sources) {
  for (const GraphInput& input : graph.inputs) {
    std::optional<Dims>& dims = graph.values[input.value].type.dims;
    for (Dim& dim : dims ? std::span(*dims) : std::span<Dim>()) dim = dim.size.value_or(batch);
  }
  const auto keep = [&](const std::string& source) {
    sources.insert(source);
    return nullptr;
  };
  const SessionOptions options = {.device = "cuda"};
  const Graph prepared = Must(Prepare(graph, options, DeviceKind::kCuda));
  for (const Cuts cuts : {Cuts::kWhereShapesNeedData, Cuts::kAroundControlFlow}) {
    bool all_fused = true;
    for (const Stage& stage : Must(SplitIntoStages(prepared, cuts))) {
      const absl::StatusOr<Graph> known = Specialise(stage.graph, options, DeviceKind::kCuda);
      if (known.ok()) {
        const absl::Status fused =
            fusion::FuseForGpu(*known, {kSharedBytesOfHopper, keep}).status();
        if (fused.ok()) continue;
        EXPECT_TRUE(stage.has_control_flow) << fused;
      }
      all_fused = false;
      if (!stage.has_control_flow || cuts == Cuts::kWhereShapesNeedData) continue;
      for (const auto& [name, body] : stage.graph.nodes[0].Subgraphs())
        AddSources(*body, batch, sources);
    }
    if (all_fused) return;
  }
}

std::set<std::string> ExpectSourcesCompile(const Graph& graph, int64_t batch) {
  std::set<std::string> sources;
  AddSources(graph, batch, sources);
  for (const std::string& source : sources)
    EXPECT_EQ(ErrorOf(fusion::CompileToBinary(source, "--gpu-architecture=sm_90")), "no error");
  return sources;
}

TEST(GeneratedCuda, CompilesForThreadsAndForBlocks) {
  for (const auto& [order, prelude] :
       {std::pair(3, "/prelude.h"), {20, "/group_task.cuh"}, {30, "/block_product.cuh"}}) {
    GraphBuilder g;
    const Value a = g.Input("a", kFloat32, {"batch", order, order});
    g.Output("y", Grad(Sum(Tanh(Solve(a, Sin(a)))), a));
    EXPECT_THAT(ExpectSourcesCompile(Must(g.Build()), 4096),
                ::testing::Contains(::testing::HasSubstr(prelude)));
  }
}

TEST(GeneratedCuda, CompilesForLoopsAndBranches) {
  GraphBuilder g;
  const Value a = g.Input("a", kFloat32, {7, "batch", 2, 2});
  const Values last = Scan({Gather(a, g.Scalar(0, kInt64)), g.Scalar(0, kInt64)}, {a},
                           [](const Values& c, const Values& z) {
                             const Value next = If(
                                 Less(c[1], 3), [&] { return Values{MatrixExp(c[0])}; },
                                 [&] { return Values{Eigh(z[0]).vectors}; })[0];
                             return Values{next, c[1] + 1, Inverse(next), c[1]};
                           });
  g.Output("y", last[2]);
  g.Output("counts", last[3]);
  EXPECT_THAT(ExpectSourcesCompile(Must(g.Build()), 4096),
              ::testing::Contains(::testing::HasSubstr("MustStop")));
}

TEST(GeneratedCuda, CompilesForTheSharedModels) {
  const char* const folder = std::getenv("COFACTOR_MODEL_CASES");
  if (folder == nullptr) GTEST_SKIP() << "COFACTOR_MODEL_CASES is not set";
  size_t sources = 0;
  size_t models = 0;
  for (const auto& model : std::filesystem::directory_iterator(folder)) {
    SCOPED_TRACE(model.path().string());
    sources += ExpectSourcesCompile(Must(LoadOnnx(model.path() / "model.onnx")), 4096).size();
    ++models;
  }
  EXPECT_GE(sources, std::max<size_t>(models, 1));
}

}  // namespace
}  // namespace cofactor::testing
