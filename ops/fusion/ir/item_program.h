// What a fused region does to one item of its batch: straight-line code on real numbers of one
// type. A complex element is two of them, and a bool or an `info` is a small whole one. Moving data
// leaves no trace here.
#pragma once

#include <array>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "cofactor/runtime/graph/item_rule.h"

namespace cofactor::fusion {

// The real numbers in one element.
inline int PartsIn(DType dtype) { return kComplexTypes.Has(dtype) ? 2 : 1; }

// The operands are a, b, c and d. Names that the lane templates have mean what they do there.
enum class ScalarOp : int {
  kConstant,
  kLoad,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMulAdd,
  kNegMulAdd,
  kNeg,
  kAbs,
  kSqrt,
  kIfLess,   // a < b ? c : d
  kIfEqual,  // a = b ? c : d
  kCommonBits,
  kGetExponent,
  kMulByFloorPow2,
  kCall,   // any other elementwise operator, of a or of a and b
  kStore,  // of a
  kCheck,  // the run must be done again without fusion unless a is 0
};

struct Instruction {
  std::span<const ScalarId> used() const {
    return std::span(operands).first(std::ranges::find(operands, -1) - operands.begin());
  }
  bool is_leaf() const { return op == ScalarOp::kConstant || op == ScalarOp::kLoad; }
  bool has_result() const { return op != ScalarOp::kStore && op != ScalarOp::kCheck; }

  ScalarOp op;
  std::array<ScalarId, 4> operands = {-1, -1, -1, -1};
  int target = 0;     // the input, output or function
  int element = 0;    // of the item, in real numbers
  double number = 0;  // of a constant
};

// A tensor is cut into equal blocks, and each item reads one: the sum of factor·⌊item / divisor⌋
// over the terms. The map is dense if item i reads block i, and uniform if all items read the same.
struct ItemMap {
  bool is_uniform() const { return terms.empty(); }
  bool is_dense() const { return *this == ItemMap(); }
  int64_t BlockOf(int64_t item) const {
    int64_t block = 0;
    for (const auto& [divisor, factor] : terms) block += factor * (item / divisor);
    return block;
  }
  auto operator<=>(const ItemMap&) const = default;

  std::map<int64_t, int64_t> terms = {{1, 1}};  // divisors and their factors
  // If it is above 1, the tensor is a batch of matrices with this many columns, which are its
  // blocks.
  int64_t stride = 1;
};

// A tensor that a region reads or writes.
struct Argument {
  ValueId value;
  DType dtype;
  int size;          // real numbers in one block
  ItemMap map = {};  // dense for an output
};

struct ItemProgram {
  DType dtype;
  std::vector<Argument> inputs = {};
  std::vector<Argument> outputs = {};
  std::vector<std::string> functions = {};  // names of operators
  std::vector<Instruction> code = {};       // a ScalarId is a position here
};

// A line for each argument and instruction, as `cofactor inspect --plan=ir` shows it.
std::string ToString(const ItemProgram& program);

// Fails unless each instruction has the right number of operands, made before it, each load, store
// and call names something that exists, and each number of each output is stored once.
absl::Status Check(const ItemProgram& program);

// Drops what no store or check needs, and orders the rest so that few values are alive at once.
// Constants and loads come just before their first use.
std::vector<Instruction> Schedule(const std::vector<Instruction>& code);

// Appends to a program. Constants and instructions are interned: asking for an equal one gives the
// same id. Nothing is simplified that could change a result: x·0 stays, since x may be NaN. While
// it lives, it is the one that Symbols use.
class Recorder {
 public:
  explicit Recorder(ItemProgram& program);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  static Recorder& Current();

  ScalarId Constant(double number);
  ScalarId Emit(ScalarOp op, ScalarId a, ScalarId b = -1, ScalarId c = -1, ScalarId d = -1);
  ScalarId Call(const std::string& function, ScalarId a, ScalarId b = -1);
  ScalarId Append(const Instruction& instruction);

  // NaN unless it is a constant.
  double NumberOf(ScalarId id) const;

 private:
  using Key = std::tuple<ScalarOp, std::array<ScalarId, 4>, int, int, uint64_t>;

  ItemProgram& program_;
  absl::flat_hash_map<Key, ScalarId> known_;
  Recorder* outer_;
};

}  // namespace cofactor::fusion
