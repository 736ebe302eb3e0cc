// The CPU takes a tile of items through a region at once, one in each SIMD lane. Each number then
// has a slot, which is a few consecutive vectors, the tile's banks. This is what the interpreter
// and machine code have in common: getting the arguments into slots, and out again.
#pragma once

#include "cofactor/ops/elementwise/dense_loop.h"
#include "cofactor/ops/fusion/ir/item_program.h"
#include "cofactor/runtime/kernel/kernel.h"

namespace cofactor::fusion {

// The calls of one function that are made at once.
inline constexpr int kMaxCalls = 32;
// The instructions that a loop runs before it asks whether it has to stop.
inline constexpr int kFuel = 1 << 18;

struct Bytecode;
class Tile;

// Code for one type and number of banks, and the best SIMD target of this machine.
struct LaneCode {
  // More banks share the cost of each call and of decoding each instruction.
  static LaneCode For(DType dtype, bool many_banks);

  int vector_bytes;
  int banks;
  // Between items of `size` numbers, which begin `stride` apart, and as many slots.
  void (*load)(const void* items, Index stride, int size, std::byte* slots);
  void (*store)(const std::byte* slots, int size, void* items, Index stride);
  bool (*interpret)(const Bytecode&, Tile&, bool is_first);  // as TileCode::run
  cpu::DenseLoop exponent;  // for kGetExponent and kMulByFloorPow2, on whole vectors
  cpu::DenseLoop ldexp;
};

struct TileLayout {
  // With `for_one_item`, a slot is one number, and real arguments stay in their tensors.
  TileLayout(const ItemProgram& program, const LaneCode& lane_code, bool for_one_item);

  struct Place {
    Argument argument;
    int first_slot;   // −1 if it has none
    int cursor_step;  // the bytes from one row to the next, where the code finds them
  };
  // A loop with rows gets a chunk of them at a time.
  struct RowLoop {
    int name;  // the target of its kRepeat
    int64_t count;
    int64_t chunk;
    std::vector<int> places = {};
  };

  int PlaceOf(const Instruction& load_or_store) const {
    return load_or_store.target + (load_or_store.has_result() ? 0 : inputs);
  }
  // The bytes of a tile that are worth asking for ahead, since the hardware's prefetcher stays idle
  // while a tile is worked on.
  int BytesToPrefetch(int place) const {
    const Argument& argument = places[place].argument;
    const bool streams = lanes > 1 && !argument.map.is_uniform() && !argument.rows;
    return streams && kInexactTypes.Has(argument.dtype) ? argument.size * slot_bytes : 0;
  }
  // −1 if the loop has no rows.
  int RowLoopOf(const Instruction& repeat) const;

  LaneCode code;
  DType dtype;
  int number_bytes;
  int lanes;
  int slot_bytes;
  int inputs;
  std::vector<Place> places;  // the inputs, and then the outputs
  std::vector<RowLoop> loops;
  int slots = 0;
  int largest_move = 0;  // in numbers of one item
  // What each kCall calls. The last two are those of the LaneCode.
  std::vector<cpu::DenseLoop> functions;
};

// One thread's work on tiles.
class Tile {
 public:
  // `scratch_bytes` is what the code needs for itself.
  static size_t WorkspaceBytes(const TileLayout& layout, size_t scratch_bytes);

  // Loads what all items share.
  Tile(const TileLayout& layout, const KernelArgs& args, std::byte* workspace);

  // Lanes past the last of the `count` items repeat it, so that they fail no check of their own.
  void Load(Index first, int count);
  void Store();

  // Stores the chunk of a loop's rows that is done, and points the cursors at the next. Returns its
  // size, which is 0 at the end.
  static int64_t NextRows(Tile* tile, int loop);
  // Whether the run is cancelled, or has failed elsewhere.
  static bool MustStop(Tile* tile);

  const TileLayout& layout;
  const KernelArgs& args;
  // For each place with rows or without slots, where its numbers are. For one that is prefetched,
  // where those of the next tile are, or for an output those of this one.
  std::byte** cursors;
  std::byte* slots;  // and after them the scratch space
  Index first = 0;

 private:
  std::byte* TensorOf(int place) const;
  // Either way, by the kind of the place: `size` numbers of each item, from `offset` on.
  void Move(int place, Index offset, Index stride, int size, std::byte* own_slots) const;
  void MoveRows(const TileLayout::RowLoop& loop, bool outputs) const;

  std::byte* staging_;
  int count_ = 1;
  int64_t first_row_ = 0;  // of the current chunk
  int64_t rows_ = 0;
};

// A program, made ready for tiles of one layout.
struct TileCode {
  // Returns false if a check has failed, or the run has to stop. The scratch space is kept from the
  // first call with a tile to the later ones.
  std::function<bool(Tile&, bool is_first)> run;
  size_t scratch_bytes;
};

TileCode Interpreted(const ItemProgram& program, const TileLayout& layout);

#ifdef __x86_64__
// Whether this processor has AVX2 or AVX-512, and this host allows new executable pages.
bool CanMakeMachineCode();
// None if the memory for it cannot be had.
std::optional<TileCode> MachineCode(const ItemProgram& program, const TileLayout& layout,
                                    bool has_many_tiles);
#else
inline bool CanMakeMachineCode() { return false; }
inline std::optional<TileCode> MachineCode(const ItemProgram&, const TileLayout&, bool) {
  return {};
}
#endif

}  // namespace cofactor::fusion
