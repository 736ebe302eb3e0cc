#include "cofactor/ops/shape/kernels.h"

#include "cofactor/ops/batch.h"
#include "cofactor/ops/shape/geometry.h"
#include "cofactor/ops/shape/windows.h"
#include "cofactor/runtime/kernel/make_strided.h"

namespace cofactor {
namespace {

// A box of elements that goes from one input to the output. Offsets and strides count elements.
struct Move {
  size_t input = 0;  // kZeros for none
  Shape sizes;
  Shape source_strides;
  int64_t source_offset = 0;
  int64_t target_offset = 0;
  Shape target_strides = {};  // by default, those of the output
  bool adds = false;
};

constexpr size_t kZeros = SIZE_MAX;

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

// The strides with which [..., K..., O...] runs through a dense [..., D...].
Shape WindowStrides(const Node& node, const Shape& image) {
  const WindowSteps steps = WindowSteps::Of(node);
  const Shape pitches = StridesOf(image);
  Shape strides = BatchOf(pitches, steps.strides.size());
  const size_t first = strides.size();
  for (const Ints& list : {steps.dilations, steps.strides}) {
    // A step beyond the size is never taken.
    for (size_t i = 0; i < list.size(); ++i)
      strides.push_back(std::min(list[i], image[first + i]) * pitches[first + i]);
  }
  return strides;
}

Moves WindowsMoves(const KernelRequest& request) {
  return {{0, request.outputs[0].shape, WindowStrides(request.node, request.inputs[0].shape)}};
}

// Nothing overlaps within one window, or among the same elements of all windows. So there is a move
// for each of whichever are fewer.
Moves SumWindowsMoves(const KernelRequest& request) {
  const Shape& image = request.outputs[0].shape;
  const std::span<const int64_t> shape = request.inputs[0].shape;
  const size_t count = request.ints(1).size();
  size_t first = shape.size() - 2 * count;
  if (Product(shape.last(count)) < Product(shape.subspan(first, count))) first += count;
  const Shape turns(shape.begin() + first, shape.begin() + first + count);
  Move move{.sizes = request.inputs[0].shape,
            .source_strides = StridesOf(request.inputs[0].shape),
            .target_strides = WindowStrides(request.node, image),
            .adds = true};
  std::fill_n(move.sizes.begin() + first, count, 1);
  Moves moves = {{kZeros, image, Shape(image.size(), 0)}};
  for (int64_t turn = 0; turn < Product(turns); ++turn) {
    Move& shifted = moves.emplace_back(move);
    for (size_t axis = first; const int64_t position : Unravel(turn, turns)) {
      shifted.source_offset += position * move.source_strides[axis];
      shifted.target_offset += position * move.target_strides[axis++];
    }
  }
  return moves;
}

absl::StatusOr<Kernel> CopyKernel(const KernelRequest& request, Moves moves, CopyLoop loop) {
  std::erase_if(moves, [](const Move& move) { return Product(move.sizes) == 0; });
  std::vector<Strided<2>> walks;
  for (const Move& move : moves) {
    const Shape target_strides =
        move.target_strides.empty() ? StridesOf(request.outputs[0].shape) : move.target_strides;
    COFACTOR_ASSIGN_OR_RETURN(walks.emplace_back(),
                              MakeStrided<2>(move.sizes, {move.source_strides, target_strides}));
  }
  return Kernel{[=, bytes = SizeOf(request.outputs[0].dtype),
                 threads = request.threads](const KernelArgs& args) {
    for (size_t i = 0; i < moves.size(); ++i) {
      const Move& move = moves[i];
      const std::byte* source = move.input == kZeros ? nullptr : args.in<std::byte>(move.input);
      loop({walks[i], bytes, source + move.source_offset * bytes,
            args.out<std::byte>(0) + move.target_offset * bytes, move.adds},
           args.stream, threads);
    }
    return absl::OkStatus();
  }};
}

}  // namespace

void RegisterCopyKernels(Registry& registry, DeviceKind device, CopyLoop loop) {
  const auto add = [&](std::string_view op, Moves (*moves)(const KernelRequest&),
                       TypeSet types = kAllTypes) {
    registry.AddKernel(op, device, types, [=](const KernelRequest& request) {
      return CopyKernel(request, moves(request), loop);
    });
  };
  add("Transpose", TransposeMoves);
  add("Expand", ExpandMoves);
  add("Slice", SliceMoves);
  add("Concat", ConcatMoves);
  add("Pad", PadMoves);
  add("Windows", WindowsMoves);
  add("SumWindows", SumWindowsMoves, kFloat32 | kFloat64);
}

}  // namespace cofactor
