#include "cofactor/ops/shape/kernels.h"

#include "cofactor/ops/shape/geometry.h"
#include "cofactor/runtime/make_strided.h"

namespace cofactor {
namespace {

// A box of elements that goes from one input to the output. Offsets and strides count elements.
struct Move {
  size_t input = 0;
  Shape sizes;
  Shape source_strides;
  int64_t source_offset = 0;
  int64_t target_offset = 0;
};

using Moves = std::vector<Move>;

std::optional<Shape> OptionalInts(const KernelRequest& request, size_t input) {
  return request.inputs[input].present() ? std::optional(request.ints(input)) : std::nullopt;
}

Moves TransposeMoves(const KernelRequest& request) {
  const Shape strides = StridesOf(request.inputs[0].shape);
  Move move{.sizes = request.outputs[0].shape};
  const std::vector<int> permutation = *PermutationOf(request.node, strides.size());
  for (const int axis : permutation) move.source_strides.push_back(strides[axis]);
  return {move};
}

Moves ExpandMoves(const KernelRequest& request) {
  const Shape& shape = request.outputs[0].shape;
  return {{0, shape, BroadcastStrides(request.inputs[0].shape, shape.size())}};
}

Moves SliceMoves(const KernelRequest& request) {
  const Shape& shape = request.inputs[0].shape;
  const Shape starts = request.ints(1);
  const Shape ends = request.ints(2);
  const Shape steps = OptionalInts(request, 4).value_or(Shape(starts.size(), 1));
  const std::vector<int> axes = *AxesOrFirst(OptionalInts(request, 3), starts.size(), shape.size());
  Move move{0, request.outputs[0].shape, StridesOf(shape)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto range = SliceRange::Clamp(starts[i], ends[i], steps[i], shape[axes[i]]);
    move.source_offset += range.start * move.source_strides[axes[i]];
    move.source_strides[axes[i]] *= range.step;
  }
  return {move};
}

Moves ConcatMoves(const KernelRequest& request) {
  const Shape strides = StridesOf(request.outputs[0].shape);
  const int axis = *NormalizeAxis(request.node.Int("axis"), strides.size());
  Moves moves;
  int64_t position = 0;
  for (const TensorSpec& part : request.inputs) {
    moves.push_back({moves.size(), part.shape, StridesOf(part.shape), 0, position * strides[axis]});
    position += part.shape[axis];
  }
  return moves;
}

Moves PadMoves(const KernelRequest& request) {
  const Shape& shape = request.inputs[0].shape;
  const Shape& padded = request.outputs[0].shape;
  const Shape pads = request.ints(1);
  const std::vector<int> axes =
      *AxesOrFirst(OptionalInts(request, 3), pads.size() / 2, shape.size());
  const Move fill{2, padded, Shape(shape.size(), 0)};
  Move kept{0, shape, StridesOf(shape)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    const int64_t cut = std::max<int64_t>(-pads[i], 0);
    const int64_t added = std::max<int64_t>(pads[i], 0);
    kept.sizes[axis] = std::min(shape[axis] - cut, padded[axis] - added);
    if (kept.sizes[axis] <= 0) return {fill};
    kept.source_offset += cut * kept.source_strides[axis];
    kept.target_offset += added * StridesOf(padded)[axis];
  }
  return {fill, kept};
}

absl::StatusOr<Kernel> CopyKernel(const KernelRequest& request, Moves moves, CopyLoop loop) {
  std::erase_if(moves, [](const Move& move) { return Product(move.sizes) == 0; });
  std::vector<Strided<2>> walks;
  for (const Move& move : moves) {
    COFACTOR_ASSIGN_OR_RETURN(
        walks.emplace_back(),
        MakeStrided<2>(move.sizes, {move.source_strides, StridesOf(request.outputs[0].shape)}));
  }
  return Kernel{[=, bytes = SizeOf(request.outputs[0].dtype),
                 threads = request.threads](const KernelArgs& args) {
    for (size_t i = 0; i < moves.size(); ++i) {
      loop({walks[i], bytes, args.in<std::byte>(moves[i].input) + moves[i].source_offset * bytes,
            args.out<std::byte>(0) + moves[i].target_offset * bytes},
           args.stream, threads);
    }
    return absl::OkStatus();
  }};
}

}  // namespace

void RegisterCopyKernels(Registry& registry, DeviceKind device, CopyLoop loop) {
  const auto add = [&](std::string_view op, Moves (*moves)(const KernelRequest&)) {
    registry.AddKernel(op, device, kAllTypes, [=](const KernelRequest& request) {
      return CopyKernel(request, moves(request), loop);
    });
  };
  add("Transpose", TransposeMoves);
  add("Expand", ExpandMoves);
  add("Slice", SliceMoves);
  add("Concat", ConcatMoves);
  add("Pad", PadMoves);
}

}  // namespace cofactor
