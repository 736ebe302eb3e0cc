#include "cofactor/ops/index/kernels.h"

namespace cofactor {
namespace {

absl::Status IndexError(const FailureRecord& failure, const Shape& indices, int axis,
                        int64_t size) {
  return absl::OutOfRangeError(absl::StrCat(
      "indices", ToString(Unravel(failure.item(), indices)), " is out of range for axis ", axis,
      " of size ", size, " (", failure.count, " of ", Product(indices), " indices are)"));
}

Kernel GatherKernel(const KernelRequest& request, IndexLoops loops) {
  const std::span<const int64_t> shape = request.inputs[0].shape;
  const TensorSpec& indices = request.inputs[1];
  const int axis = *NormalizeAxis(request.node.Int("axis"), shape.size());
  const GatherProblem sizes{Product(shape.first(axis)),
                            shape[axis],
                            indices.size(),
                            Product(shape.subspan(axis + 1)),
                            SizeOf(request.inputs[0].dtype),
                            indices.dtype == kInt64};
  const auto run = [=, threads = request.threads](const KernelArgs& args) {
    GatherProblem problem = sizes;
    problem.data = args.inputs[0];
    problem.indices = args.inputs[1];
    problem.output = args.outputs[0];
    problem.failures = args.failures;
    loops.gather(problem, args.stream, threads);
    return absl::OkStatus();
  };
  return {.run = run, .explain = [=](const FailureRecord& failure) {
            return IndexError(failure, indices.shape, axis, sizes.size);
          }};
}

absl::StatusOr<Kernel> ScatterKernel(const KernelRequest& request, IndexLoops loops) {
  const TensorSpec& data = request.inputs[0];
  const Shape& indices = request.inputs[1].shape;
  if (indices.back() > ScatterProblem::kMaxDepth) {
    return Unsupported("an index may have at most ", ScatterProblem::kMaxDepth, " entries");
  }
  const auto depth = static_cast<int>(indices.back());
  ScatterProblem sizes{Product(std::span(indices).first(indices.size() - 1)),
                       Product(std::span(data.shape).subspan(depth)), depth,
                       request.node.Get<std::string>("reduction") == "add", data.dtype};
  std::copy_n(data.shape.begin(), depth, sizes.sizes);
  const auto run = [=, bytes = data.bytes(), threads = request.threads](const KernelArgs& args) {
    COFACTOR_RETURN_IF_ERROR(args.stream.Copy(args.outputs[0], args.inputs[0], bytes));
    ScatterProblem problem = sizes;
    problem.indices = args.in<int64_t>(1);
    problem.updates = args.inputs[2];
    problem.output = args.outputs[0];
    problem.failures = args.failures;
    loops.scatter(problem, args.stream, threads);
    return absl::OkStatus();
  };
  return Kernel{.run = run, .explain = [=](const FailureRecord& failure) {
                  return IndexError(failure, indices, failure.code(), sizes.sizes[failure.code()]);
                }};
}

}  // namespace

void RegisterIndexLoops(Registry& registry, DeviceKind device, IndexLoops loops) {
  registry.AddKernel("Gather", device, kAllTypes,
                     [=](const KernelRequest& r) { return GatherKernel(r, loops); });
  ScatterTypes::ForEach([&]<class T>() {
    registry.AddKernel("ScatterND", device, DTypeOf<T>(),
                       [=](const KernelRequest& r) { return ScatterKernel(r, loops); });
  });
}

}  // namespace cofactor
