#include <cstring>
#include <numeric>

#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/thread_pool.h"

namespace cofactor::cpu {
namespace {

// Compares two elements of an array, so that one sort serves every type.
using Comparison = int (*)(const void* data, Index a, Index b);

template <class T>
int CompareElements(const void* data, Index a, Index b) {
  const T x = static_cast<const T*>(data)[a];
  const T y = static_cast<const T*>(data)[b];
  if (std::isnan(x) || std::isnan(y)) return int{std::isnan(x)} - int{std::isnan(y)};
  return int{x > y} - int{x < y};
}

Kernel TopKKernel(const KernelRequest& request, Comparison compare) {
  const TensorSpec& x = request.inputs[0];
  const int axis = *NormalizeAxis(request.node.Int("axis"), x.shape.size());
  const Index size = x.shape[axis];
  const Index inner = StridesOf(x.shape)[axis];
  const Index lines = x.size() / size;
  const Index k = request.outputs[0].shape[axis];
  const int direction = request.node.Flag("largest") ? -1 : 1;
  const size_t bytes = SizeOf(x.dtype);
  const Index cycles = 20 * size;
  const int threads = ThreadsWorthUsing(request.threads, lines, cycles);

  const auto select = [=](const KernelArgs& args, Index line, Index* order) {
    const Index first = line / inner * size * inner + line % inner;
    std::iota(order, order + size, 0);
    std::partial_sort(order, order + k, order + size, [&](Index a, Index b) {
      const int sign = direction * compare(args.inputs[0], first + a * inner, first + b * inner);
      return sign != 0 ? sign < 0 : a < b;
    });
    for (Index i = 0; i < k; ++i) {
      const Index at = (line / inner * k + i) * inner + line % inner;
      std::memcpy(args.out<std::byte>(0) + at * bytes,
                  args.in<std::byte>(0) + (first + order[i] * inner) * bytes, bytes);
      args.out<int64_t>(1)[at] = order[i];
    }
  };
  const auto run = [=](const KernelArgs& args) {
    ParallelFor(threads, lines, cycles, [&](Index begin, Index end, int worker) {
      for (Index line = begin; line < end; ++line)
        select(args, line, reinterpret_cast<Index*>(args.workspace) + worker * size);
    });
    return absl::OkStatus();
  };
  return {run, threads * size * sizeof(Index)};
}

Kernel RowOrderKernel(const KernelRequest& request, Comparison compare) {
  const Index rows = request.inputs[0].shape[0];
  const Index columns = request.inputs[0].shape[1];
  return {[=](const KernelArgs& args) {
    auto* const order = args.out<int64_t>(0);
    std::iota(order, order + rows, 0);
    std::sort(order, order + rows, [&](Index a, Index b) {
      for (Index j = 0; j < columns; ++j) {
        if (const int sign = compare(args.inputs[0], a * columns + j, b * columns + j))
          return sign < 0;
      }
      return a < b;
    });
    return absl::OkStatus();
  }};
}

}  // namespace

void RegisterSortKernels(Registry& registry) {
  const auto add = [&](DType dtype, Comparison compare) {
    registry.AddKernel("TopK", DeviceKind::kCpu, dtype,
                       [=](const KernelRequest& r) { return TopKKernel(r, compare); });
    registry.AddKernel("RowOrder", DeviceKind::kCpu, dtype,
                       [=](const KernelRequest& r) { return RowOrderKernel(r, compare); });
  };
  Types<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
        uint64_t>::ForEach([&]<class T>() { add(DTypeOf<T>(), CompareElements<T>); });
}

}  // namespace cofactor::cpu
