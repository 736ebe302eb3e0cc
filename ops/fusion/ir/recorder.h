// Writes an item program.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::fusion {

// Constants and instructions are interned: asking for an equal one gives the same id. An
// instruction that does not change in a loop is put before it. Nothing is simplified that could
// change a result: x·0 stays, since x may be NaN, unless the 0 is a SparseZero. While it lives, it
// is the one that Symbols use.
class Recorder {
 public:
  explicit Recorder(ItemProgram& program);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  static Recorder& Current();

  ScalarId Constant(double number);
  // A zero that drops its term from a sum, whatever it is multiplied by.
  ScalarId SparseZero() { return Append({.op = ScalarOp::kConstant, .target = 1}); }
  // Each is different from every other number.
  ScalarId Unknown() { return Place({ScalarOp::kUnknown}, 0); }
  ScalarId Emit(ScalarOp op, ScalarId a, ScalarId b = -1, ScalarId c = -1, ScalarId d = -1);
  ScalarId Call(const std::string& function, ScalarId a, ScalarId b = -1);
  // a / b, or a·(1/b) if b is on the diagonal of a Cholesky factor, whose reciprocal is safe.
  ScalarId Quotient(ScalarId a, ScalarId b);
  // The sum of a[i]·b[i]. It is the same id for the same terms, however their factors are grouped,
  // so that of (J·W)ᵀ·J only one triangle is worked out.
  ScalarId Dot(std::span<const ScalarId> a, std::span<const ScalarId> b);
  ScalarId Where(ScalarId condition, ScalarId yes, ScalarId no) {
    return Emit(ScalarOp::kIfEqual, condition, Constant(0), no, yes);
  }
  ScalarId Append(const Instruction& instruction);

  // The run is done again without fusion unless `failed` is 0, or the item takes another branch.
  void Check(ScalarId failed);
  // The same if an integer is too large to be held exactly.
  void CheckIsExact(ScalarId integer);

  // Returns the last carried values. `body` gets those of one iteration, and gives the next. With
  // `has_condition`, the first is 1 for as long as the item goes on, and then 0.
  using LoopBody = absl::FunctionRef<ScalarIds(const ScalarIds& carried)>;
  ScalarIds Repeat(int64_t count, bool has_condition, ScalarIds initial, LoopBody body);
  // Records `trial` without its checks, so that it leaves only results to be looked at.
  void Try(absl::FunctionRef<void()> trial);

  // Names the loop that has ended last, for AppendToLoop.
  size_t last_loop() const { return last_loop_; }
  void AppendToLoop(size_t loop, const Instruction& instruction);

  // NaN unless it is a constant.
  double NumberOf(ScalarId id) const;

  // Puts the program in order, and drops the instructions and the inputs that it does not need.
  void Finish();

  // For the fields of an Instruction.
  int node = 0;
  int step = 0;

 private:
  using Key = std::tuple<ScalarOp, std::array<ScalarId, 4>, int, int, uint64_t>;

  // The whole program, or the body of a loop.
  struct Block {
    ScalarIds instructions;
    ScalarIds end;  // of a loop: each kNext, and the kEnd
  };
  struct OpenBlock {
    size_t index;
    size_t floor;     // the depth of the innermost branch, which no instruction leaves
    ScalarId active;  // whether the item comes here; −1 if each does
  };
  struct Scope {
    size_t depth;
    size_t block;
  };

  ScalarId Place(const Instruction& instruction, size_t depth);
  bool IsInScope(ScalarId id) const;
  ScalarId Find(const Key& key) const;
  bool IsSparseZero(ScalarId id) const;
  ScalarId WithoutZeros(ScalarOp op, ScalarId a, ScalarId b, ScalarId c);
  ScalarId Folded(ScalarOp op, ScalarId a, ScalarId b, ScalarId c);
  ScalarId Select(ScalarOp op, ScalarId a, ScalarId b, ScalarId yes, ScalarId no);
  void ListBlock(size_t index, ScalarIds& order) const;

  ItemProgram& program_;
  absl::flat_hash_map<Key, ScalarId> known_;
  absl::flat_hash_map<ScalarIds, ScalarId> dots_;  // by the factors of each term
  std::vector<Scope> scopes_;                      // where each instruction can be read
  std::vector<Block> blocks_{1};
  std::vector<OpenBlock> open_ = {{0, 0, -1}};
  size_t last_loop_ = 0;
  bool in_trial_ = false;
  Recorder* outer_;
};

}  // namespace cofactor::fusion
