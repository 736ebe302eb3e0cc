#include "cofactor/ops/index/kernels.h"

#include "cofactor/ops/batch.h"
#include "cofactor/runtime/kernel/make_strided.h"

namespace cofactor {
namespace {

// What tells the operators apart: the indexed axes, and the walk over the rows.
struct Addressing {
  int axis;
  int64_t depth;
  int64_t inner;
  Shape rows;
  std::array<Shape, 2> strides;  // in the data and in the indices
};

Addressing BySlice(const Node& node, const Shape& data, const Shape& indices) {
  const int axis = *NormalizeAxis(node.Int("axis"), data.size());
  const int64_t inner = StridesOf(data)[axis];
  const Shape rows = {Product(std::span(data).first(axis)), Product(indices)};
  return {axis, 1, inner, rows, {Shape{data[axis] * inner, 0}, Shape{0, 1}}};
}

Addressing ByElement(const Node& node, const Shape& data, const Shape& indices) {
  const int axis = *NormalizeAxis(node.Int("axis"), data.size());
  Shape strides = StridesOf(data);
  strides[axis] = 0;
  return {axis, 1, 1, indices, {strides, StridesOf(indices)}};
}

Addressing ByTuple(const Node& node, const Shape& data, const Shape& indices) {
  const int axis =
      node.attributes.contains("batch_dims") ? static_cast<int>(node.Int("batch_dims")) : 0;
  const int64_t depth = indices.back();
  Shape strides = StridesOf(data);
  strides.resize(axis);
  strides.resize(indices.size() - 1);
  return {axis,
          depth,
          Product(std::span(data).subspan(axis + depth)),
          BatchOf(indices, 1),
          {strides, BatchOf(StridesOf(indices), 1)}};
}

Addressing AddressingOf(const KernelRequest& request) {
  const std::string& op = request.node.op->name;
  const auto rule = op == "Gather" ? BySlice : (op.ends_with("ND") ? ByTuple : ByElement);
  return rule(request.node, request.inputs[0].shape, request.inputs[1].shape);
}

// False if the indices are no constant.
bool AreInRange(const Tensor& indices, const IndexProblem& problem) {
  if (!indices.defined()) return false;
  for (int64_t i = 0; i < indices.size(); ++i) {
    const Index index =
        problem.wide_indices ? indices.values<int64_t>()[i] : indices.values<int32_t>()[i];
    const Index size = problem.sizes[i % problem.depth];
    if (index < -size || index >= size) return false;
  }
  return true;
}

absl::StatusOr<Kernel> IndexKernel(const IndexLoops& loops, const KernelRequest& request) {
  COFACTOR_ASSIGN_OR_RETURN(const IndexProblem plan, IndexProblemOf(request));
  const bool scatters = request.inputs.size() == 3;
  const auto run = [=, bytes = request.inputs[0].bytes(),
                    threads = request.threads](const KernelArgs& args) {
    if (scatters)
      COFACTOR_RETURN_IF_ERROR(args.stream.Copy(args.outputs[0], args.inputs[0], bytes));
    IndexProblem problem = plan;
    problem.indices = args.inputs[1];
    problem.source = args.inputs[scatters ? 2 : 0];
    problem.target = args.outputs[0];
    problem.failures = args.failures;
    (scatters ? loops.scatter : loops.gather)(problem, args, threads);
    return absl::OkStatus();
  };
  const auto explain = [=, axis = AddressingOf(request).axis,
                        indices = request.inputs[1].shape](const FailureRecord& failure) {
    return absl::OutOfRangeError(absl::StrCat(
        "indices", ToString(Unravel(failure.item(), indices)), " is out of range for axis ",
        axis + failure.code(), " of size ", plan.sizes[failure.code()], " (", failure.count, " of ",
        plan.index_count, " indices are)"));
  };
  Kernel kernel{
      .run = run, .explain = explain, .checks = !AreInRange(request.inputs[1].constant, plan)};
  if (scatters && loops.scatter_workspace_bytes != nullptr)
    kernel.workspace_bytes = loops.scatter_workspace_bytes(plan.rows.count);
  return kernel;
}

}  // namespace

absl::StatusOr<Reduction> ReductionOf(const Node& node) {
  if (!node.attributes.contains("reduction")) return Reduction::kNone;
  constexpr auto kNames = std::to_array<std::string_view>({"none", "add", "mul", "max", "min"});
  const auto& name = node.Get<std::string>("reduction");
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return Unsupported("the reduction \"", name, "\" is not supported");
  return static_cast<Reduction>(found - kNames.begin());
}

bool IsLongSum(const Node& scatter, DType dtype, const Shape& indices) {
  constexpr int64_t kLongSum = 256;
  if (*ReductionOf(scatter) != Reduction::kAdd || !kInexactTypes.Has(dtype)) return false;
  return (scatter.attributes.contains("axis")
              ? indices[*NormalizeAxis(scatter.Int("axis"), indices.size())]
              : Product(BatchOf(indices, 1))) > kLongSum;
}

absl::StatusOr<IndexProblem> IndexProblemOf(const KernelRequest& request) {
  const TensorSpec& data = request.inputs[0];
  const Addressing map = AddressingOf(request);
  if (map.depth > IndexProblem::kMaxDepth)
    return Unsupported("an index may have at most ", IndexProblem::kMaxDepth, " entries");
  IndexProblem problem{.index_count = request.inputs[1].size() / std::max<int64_t>(map.depth, 1),
                       .inner = map.inner,
                       .depth = static_cast<int>(map.depth),
                       .wide_indices = request.inputs[1].dtype == kInt64,
                       .dtype = data.dtype,
                       .reduction = *ReductionOf(request.node)};
  COFACTOR_ASSIGN_OR_RETURN(problem.rows, MakeStrided<2>(map.rows, map.strides));
  std::copy_n(data.shape.begin() + map.axis, map.depth, problem.sizes);
  std::copy_n(StridesOf(data.shape).begin() + map.axis, map.depth, problem.strides);
  return problem;
}

void RegisterIndexLoops(Registry& registry, DeviceKind device, IndexLoops loops) {
  TypeSet scattered;
  ScatterTypes::ForEach([&]<class T>() { scattered = scattered | DTypeOf<T>(); });
  for (const char* op : {"Gather", "GatherElements", "GatherND"})
    registry.AddKernel(op, device, kAllTypes, std::bind_front(IndexKernel, loops));
  for (const char* op : {"ScatterElements", "ScatterND"})
    registry.AddKernel(op, device, scattered, std::bind_front(IndexKernel, loops));
}

}  // namespace cofactor
