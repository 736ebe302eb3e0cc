#include "cofactor/ops/shape/kernels.h"

#include "cofactor/ops/batch.h"
#include "cofactor/ops/shape/geometry.h"
#include "cofactor/ops/shape/windows.h"
#include "cofactor/runtime/kernel/make_strided.h"

namespace cofactor {
namespace {

// What becomes a Move.
struct Box {
  size_t input = 0;
  Shape sizes;
  Shape source_strides;
  int64_t source_offset = 0;
  int64_t target_offset = 0;
  Shape target_strides = {};  // by default, those of the output
  bool adds = false;
};

using Boxes = std::vector<Box>;

std::optional<Shape> OptionalInts(const KernelRequest& request, size_t input) {
  return request.inputs[input].present() ? std::optional(request.ints(input)) : std::nullopt;
}

Boxes TransposeBoxes(const KernelRequest& request) {
  const Shape strides = StridesOf(request.inputs[0].shape);
  Box box{.sizes = request.outputs[0].shape};
  const std::vector<int> permutation = *PermutationOf(request.node, strides.size());
  for (const int axis : permutation) box.source_strides.push_back(strides[axis]);
  return {box};
}

Boxes ExpandBoxes(const KernelRequest& request) {
  const Shape& shape = request.outputs[0].shape;
  return {{0, shape, BroadcastStrides(request.inputs[0].shape, shape.size())}};
}

Boxes SliceBoxes(const KernelRequest& request) {
  const Shape& shape = request.inputs[0].shape;
  const Shape starts = request.ints(1);
  const Shape ends = request.ints(2);
  const Shape steps = OptionalInts(request, 4).value_or(Shape(starts.size(), 1));
  const std::vector<int> axes = *AxesOrFirst(OptionalInts(request, 3), starts.size(), shape.size());
  Box box{0, request.outputs[0].shape, StridesOf(shape)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto range = SliceRange::Clamp(starts[i], ends[i], steps[i], shape[axes[i]]);
    box.source_offset += range.start * box.source_strides[axes[i]];
    box.source_strides[axes[i]] *= range.step;
  }
  return {box};
}

Boxes ConcatBoxes(const KernelRequest& request) {
  const Shape strides = StridesOf(request.outputs[0].shape);
  const int axis = *NormalizeAxis(request.node.Int("axis"), strides.size());
  Boxes boxes;
  int64_t position = 0;
  for (const TensorSpec& part : request.inputs) {
    boxes.push_back({boxes.size(), part.shape, StridesOf(part.shape), 0, position * strides[axis]});
    position += part.shape[axis];
  }
  return boxes;
}

Boxes PadBoxes(const KernelRequest& request) {
  const Shape& shape = request.inputs[0].shape;
  const Shape& padded = request.outputs[0].shape;
  const Shape pads = request.ints(1);
  const std::vector<int> axes =
      *AxesOrFirst(OptionalInts(request, 3), pads.size() / 2, shape.size());
  const Box fill{2, padded, Shape(shape.size(), 0)};
  Box kept{0, shape, StridesOf(shape)};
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

Boxes WindowsBoxes(const KernelRequest& request) {
  return {{0, request.outputs[0].shape, WindowStrides(request.node, request.inputs[0].shape)}};
}

// Nothing overlaps within one window, or among the same elements of all windows. So there is a box
// for each of whichever are fewer.
Boxes SumWindowsBoxes(const KernelRequest& request) {
  const Shape& image = request.outputs[0].shape;
  const std::span<const int64_t> shape = request.inputs[0].shape;
  const size_t count = request.ints(1).size();
  size_t first = shape.size() - 2 * count;
  if (Product(shape.last(count)) < Product(shape.subspan(first, count))) first += count;
  const Shape turns(shape.begin() + first, shape.begin() + first + count);
  Box box{.sizes = request.inputs[0].shape,
          .source_strides = StridesOf(request.inputs[0].shape),
          .target_strides = WindowStrides(request.node, image),
          .adds = true};
  std::fill_n(box.sizes.begin() + first, count, 1);
  Boxes boxes = {{Move::kZeros, image, Shape(image.size(), 0)}};
  for (int64_t turn = 0; turn < Product(turns); ++turn) {
    Box& shifted = boxes.emplace_back(box);
    for (size_t axis = first; const int64_t position : Unravel(turn, turns)) {
      shifted.source_offset += position * box.source_strides[axis];
      shifted.target_offset += position * box.target_strides[axis++];
    }
  }
  return boxes;
}

constexpr auto kCopyOps =
    std::to_array<std::pair<std::string_view, Boxes (*)(const KernelRequest&)>>(
        {{"Transpose", TransposeBoxes},
         {"Expand", ExpandBoxes},
         {"Slice", SliceBoxes},
         {"Concat", ConcatBoxes},
         {"Pad", PadBoxes},
         {"Windows", WindowsBoxes},
         {"SumWindows", SumWindowsBoxes}});

absl::StatusOr<Kernel> CopyKernel(CopyLoop loop, const KernelRequest& request) {
  COFACTOR_ASSIGN_OR_RETURN(const std::vector<Move> moves, MovesOf(request));
  return Kernel{[=, bytes = SizeOf(request.outputs[0].dtype),
                 threads = request.threads](const KernelArgs& args) {
    for (const Move& move : moves) {
      const std::byte* source =
          move.input == Move::kZeros ? nullptr : args.in<std::byte>(move.input);
      loop({move.walk, bytes, source + move.source_offset * bytes,
            args.out<std::byte>(0) + move.target_offset * bytes, move.adds},
           args.stream, threads);
    }
    return absl::OkStatus();
  }};
}

}  // namespace

absl::StatusOr<std::vector<Move>> MovesOf(const KernelRequest& request) {
  const auto* const op =
      std::ranges::find(kCopyOps, request.node.op->name, [](auto x) { return x.first; });
  std::vector<Move> moves;
  for (const Box& box : op->second(request)) {
    if (Product(box.sizes) == 0) continue;
    const Shape target_strides =
        box.target_strides.empty() ? StridesOf(request.outputs[0].shape) : box.target_strides;
    COFACTOR_ASSIGN_OR_RETURN(const auto walk,
                              MakeStrided<2>(box.sizes, {box.source_strides, target_strides}));
    moves.push_back({box.input, walk, box.source_offset, box.target_offset, box.adds});
  }
  return moves;
}

void RegisterCopyKernels(Registry& registry, DeviceKind device, CopyLoop loop) {
  for (const auto& [op, boxes] : kCopyOps) {
    registry.AddKernel(op, device, boxes == SumWindowsBoxes ? kFloat32 | kFloat64 : kAllTypes,
                       std::bind_front(CopyKernel, loop));
  }
}

}  // namespace cofactor
