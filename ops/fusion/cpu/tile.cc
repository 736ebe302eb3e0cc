#include "cofactor/ops/fusion/cpu/tile.h"

#include <atomic>
#include <cstring>

#include "cofactor/runtime/cpu/convert.h"
#include "cofactor/runtime/kernel/cancellation.h"

namespace cofactor::fusion {
namespace {

constexpr size_t kLineBytes = 64;

size_t InLines(size_t bytes) { return (bytes + kLineBytes - 1) / kLineBytes * kLineBytes; }

size_t StagingBytes(const TileLayout& layout) {
  return InLines(size_t{1} * layout.largest_move * layout.slot_bytes);
}

std::vector<TileLayout::RowLoop> FindRowLoops(const ItemProgram& program,
                                              const TileLayout& layout) {
  std::vector<TileLayout::RowLoop> loops;
  for (int depth = 0; const Instruction& i : program.code) {
    if (i.op == ScalarOp::kRepeat && depth++ == 0) loops.push_back({i.target, i.count, i.count});
    if (i.op == ScalarOp::kEnd) --depth;
    if ((i.op == ScalarOp::kLoadRow || i.op == ScalarOp::kStoreRow) &&
        std::ranges::count(loops.back().places, layout.PlaceOf(i)) == 0)
      loops.back().places.push_back(layout.PlaceOf(i));
  }
  std::erase_if(loops, [](const auto& loop) { return loop.places.empty(); });
  return loops;
}

}  // namespace

TileLayout::TileLayout(const ItemProgram& program, const LaneCode& lane_code, bool for_one_item)
    : code(lane_code),
      dtype(program.dtype),
      number_bytes(static_cast<int>(SizeOf(dtype))),
      lanes(for_one_item ? 1 : code.banks * code.vector_bytes / number_bytes),
      slot_bytes(lanes * number_bytes),
      inputs(static_cast<int>(program.inputs.size())) {
  for (const auto* arguments : {&program.inputs, &program.outputs}) {
    for (const Argument& argument : *arguments) {
      const int64_t step = argument.rows ? argument.rows->step * number_bytes : 0;
      const bool stays =
          for_one_item && kInexactTypes.Has(argument.dtype) && std::abs(step) <= INT32_MAX;
      places.push_back(
          {argument, stays ? -1 : 0, stays ? static_cast<int>(step) : argument.size * slot_bytes});
    }
  }
  std::vector<int64_t> rows(places.size(), 1);
  loops = FindRowLoops(program, *this);
  for (RowLoop& loop : loops) {
    constexpr int kChunkBytes = 8 << 10;
    int row_bytes = 0;
    for (const int i : loop.places)
      row_bytes += places[i].first_slot < 0 ? 0 : places[i].cursor_step;
    if (row_bytes > 0)
      loop.chunk = std::min<int64_t>(loop.count, std::max(1, kChunkBytes / row_bytes));
    for (const int i : loop.places) rows[i] = loop.chunk;
  }
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i].first_slot < 0) continue;
    const auto size = static_cast<int>(places[i].argument.size * rows[i]);
    places[i].first_slot = std::exchange(slots, slots + size);
    largest_move = std::max(largest_move, size);
  }
  for (const std::string& name : program.functions)
    functions.push_back(cpu::DenseLoopOf(name, dtype));
  functions.insert(functions.end(), {code.exponent, code.ldexp});
}

int TileLayout::RowLoopOf(const Instruction& repeat) const {
  const auto found = std::ranges::find(loops, repeat.target, &RowLoop::name);
  return found == loops.end() ? -1 : static_cast<int>(found - loops.begin());
}

size_t Tile::WorkspaceBytes(const TileLayout& layout, size_t scratch_bytes) {
  return InLines(layout.places.size() * sizeof(void*)) + StagingBytes(layout) +
         size_t{1} * layout.slots * layout.slot_bytes + scratch_bytes;
}

Tile::Tile(const TileLayout& layout, const KernelArgs& args, std::byte* workspace)
    : layout(layout),
      args(args),
      cursors(reinterpret_cast<std::byte**>(workspace)),
      staging_(workspace + InLines(layout.places.size() * sizeof(void*))) {
  slots = staging_ + StagingBytes(layout);
  for (int i = 0; const auto& [argument, first_slot, step] : layout.places) {
    if (first_slot < 0) {
      cursors[i] = TensorOf(i);
    } else if (i < layout.inputs && argument.map.is_uniform() && !argument.rows) {
      Move(i, 0, 0, argument.size, slots + Index{first_slot} * layout.slot_bytes);
    }
    ++i;
  }
}

std::byte* Tile::TensorOf(int place) const {
  return static_cast<std::byte*>(place < layout.inputs ? args.inputs[place]
                                                       : args.outputs[place - layout.inputs]);
}

void Tile::Move(int place, Index offset, Index stride, int size, std::byte* own_slots) const {
  const bool is_input = place < layout.inputs;
  const DType dtype = RealTypeOf(layout.places[place].argument.dtype);
  const auto bytes =
      static_cast<Index>(dtype == layout.dtype ? layout.number_bytes : SizeOf(dtype));
  std::byte* const items = TensorOf(place) + (offset + first * stride) * bytes;
  if (stride == 0 && !is_input && first > 0) return;
  if (dtype == layout.dtype && layout.lanes > 1 &&
      (stride == 0 ? is_input : count_ == layout.lanes))
    return is_input ? layout.code.load(items, stride, size, own_slots)
                    : layout.code.store(own_slots, size, items, stride);

  std::byte* const staging = layout.lanes == 1 ? own_slots : staging_;
  const Index item_bytes = Index{size} * layout.number_bytes;
  const int count = stride == 0 ? 1 : count_;
  if (!is_input && layout.lanes > 1) layout.code.store(own_slots, size, staging, size);
  const Converter convert =
      is_input ? FindConverter(dtype, layout.dtype) : FindConverter(layout.dtype, dtype);
  const int pieces = stride == size ? 1 : count;
  for (int i = 0; i < pieces; ++i) {
    std::byte* const item = items + i * stride * bytes;
    const Index length = Index{size} * count / pieces;
    is_input ? convert(item, staging + i * item_bytes, 0, length)
             : convert(staging + i * item_bytes, item, 0, length);
  }
  if (!is_input || layout.lanes == 1) return;
  for (int lane = count; stride != 0 && lane < layout.lanes; ++lane)
    std::memcpy(staging + lane * item_bytes, staging + (count - 1) * item_bytes, item_bytes);
  layout.code.load(staging, stride == 0 ? 0 : size, size, own_slots);
}

void Tile::Load(Index first_item, int count) {
  first = first_item;
  count_ = count;
  for (int i = 0; i < std::ssize(layout.places); ++i) {
    if (layout.BytesToPrefetch(i) == 0) continue;
    const Index item = first + (i < layout.inputs ? count : 0);
    cursors[i] = TensorOf(i) + item * layout.places[i].argument.size * layout.number_bytes;
  }
  for (int i = 0; i < layout.inputs; ++i) {
    const auto& [argument, first_slot, step] = layout.places[i];
    if (first_slot >= 0 && !argument.map.is_uniform() && !argument.rows)
      Move(i, 0, argument.size, argument.size, slots + Index{first_slot} * layout.slot_bytes);
  }
}

void Tile::Store() {
  for (int i = layout.inputs; i < std::ssize(layout.places); ++i) {
    const auto& [argument, first_slot, step] = layout.places[i];
    if (first_slot < 0 || argument.rows) continue;
    Move(i, 0, argument.map.is_uniform() ? 0 : argument.size, argument.size,
         slots + Index{first_slot} * layout.slot_bytes);
  }
}

void Tile::MoveRows(const TileLayout::RowLoop& loop, bool outputs) const {
  for (const int i : loop.places) {
    const auto& [argument, first_slot, cursor_step] = layout.places[i];
    if (first_slot < 0 || (i >= layout.inputs) != outputs) continue;
    const auto [size, start, step, stride] = *argument.rows;
    const int64_t at_once = step == size ? rows_ : 1;
    for (int64_t row = 0; row < rows_; row += at_once) {
      Move(i, start + (first_row_ + row) * step, stride, static_cast<int>(at_once * size),
           slots + Index{first_slot} * layout.slot_bytes + row * cursor_step);
      if (at_once > 1 || stride != size) continue;
      // The hardware's prefetcher does not follow rows that are this far apart.
      const Index ahead = start + (first_row_ + row + loop.chunk) * step + first * stride;
      const auto next = reinterpret_cast<uintptr_t>(TensorOf(i)) + ahead * layout.number_bytes;
      for (int offset = 0; offset < cursor_step; offset += kLineBytes)
        __builtin_prefetch(reinterpret_cast<void*>(next + offset), 0, 2);
    }
  }
}

int64_t Tile::NextRows(Tile* tile, int loop) {
  const TileLayout& layout = tile->layout;
  const TileLayout::RowLoop& own = layout.loops[loop];
  tile->MoveRows(own, true);
  tile->first_row_ += tile->rows_;
  tile->rows_ = std::min(own.chunk, own.count - tile->first_row_);
  if (tile->rows_ == 0) return tile->first_row_ = 0;
  tile->MoveRows(own, false);
  for (const int i : own.places) {
    const auto& [argument, first_slot, step] = layout.places[i];
    tile->cursors[i] = first_slot >= 0 ? tile->slots + Index{first_slot} * layout.slot_bytes
                                       : tile->TensorOf(i) + tile->first_row_ * step +
                                             argument.rows->first * layout.number_bytes;
  }
  return tile->rows_;
}

bool Tile::MustStop(Tile* tile) {
  CancellationScope::SoundAlarmIfStopped(tile->args.failures.alarm);
  return std::atomic_ref(*tile->args.failures.alarm) != 0;
}

}  // namespace cofactor::fusion
