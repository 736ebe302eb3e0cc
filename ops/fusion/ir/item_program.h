// What a fused region does to one item of its batch: code on real numbers of one type, in static
// single assignment but for the values that a loop carries. A complex element is two numbers, and a
// bool or an integer is a whole one. Moving data leaves no trace here.
//
//   v2 = carry v0                  a loop starts from v0, and its first value is its condition
//   v3 = carry v1
//   repeat 50 while v2
//     ...
//     next v2 = v8                 nothing in the loop reads v2 after this
//     next v3 = v9
//   end
//   v13 = last v3
//
// A branch is a loop of one iteration. An iteration changes nothing for an item whose condition is
// 0, so the lanes of a vector can go on together until the last is done.
#pragma once

#include <array>
#include <span>

#include "cofactor/runtime/graph/item_rule.h"

namespace cofactor::fusion {

// The real numbers in one element.
inline int PartsIn(DType dtype) { return kComplexTypes.Has(dtype) ? 2 : 1; }

// The operands are a, b, c and d. Names that the lane templates have mean what they do there.
enum class ScalarOp : int {
  kConstant,
  kLoad,
  kLoadRow,  // of the current iteration of the outermost loop
  kUnknown,  // what one item cannot know; a program that needs it cannot run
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
  kCall,  // any other elementwise operator, of a or of a and b
  kCopy,
  // Only machine code has these five, in place of the two that select. A mask has all bits or none.
  kLessMask,
  kEqualMask,
  kBlend,      // a ? b : c
  kOtherBits,  // ~a & b
  kFlipBits,   // a ^ b
  // And these four, where the numbers of one item share vectors.
  kLane,       // number `element` of the vector a
  kBroadcast,  // the number a in each lane
  kPermute,    // each lane gets the one of a that its four bits of `element` name
  kMerge,      // the lanes of b whose bits are set in `element`, and the others of a
  kCarried,    // which starts as a
  kLast,       // the carried value a, after its loop
  // The rest have no result.
  kStore,
  kStoreRow,
  kCheck,   // the run must be done again without fusion unless a is 0
  kRepeat,  // at most `count` times, and while a is not 0 if there is an a
  kNext,    // the carried value a becomes b
  kEnd,
};

// The count of a loop that has none.
inline constexpr int64_t kEndless = INT64_MAX;

struct Instruction {
  std::span<const ScalarId> used() const {
    return std::span(operands).first(std::ranges::find(operands, -1) - operands.begin());
  }
  std::span<ScalarId> used() {
    return std::span(operands).first(std::as_const(*this).used().size());
  }
  bool is_leaf() const { return op <= ScalarOp::kUnknown; }
  bool has_result() const { return op < ScalarOp::kStore; }
  // Whether other instructions must not be moved across it.
  bool is_barrier() const { return op >= ScalarOp::kRepeat; }

  ScalarOp op;
  std::array<ScalarId, 4> operands = {-1, -1, -1, -1};
  int target = 0;          // the input, output or function
  int element = 0;         // of the item, in real numbers
  int node = 0;            // the position in the graph of the one that it was first recorded for
  int step = 0;            // counts the nodes that were recorded before, those in loops too
  bool is_vector = false;  // in machine code
  double number = 0;       // of a constant
  int64_t count = 0;       // of a loop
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

// How a loop goes through a tensor, in real numbers: the block of an item in an iteration, its row,
// begins at first + step·iteration + item_stride·item.
struct Rows {
  bool operator==(const Rows&) const = default;

  int size;
  int64_t first;
  int64_t step;
  int64_t item_stride;
};

// A tensor that a region reads or writes.
struct Argument {
  ValueId value;
  DType dtype;
  int size;          // real numbers in one block
  ItemMap map = {};  // dense or uniform for an output, and with rows
  std::optional<Rows> rows = {};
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

// How C and CUDA spell an operation that calls no function, with $0 to $3 for its operands.
std::string_view ArithmeticPattern(ScalarOp op);

// Whether the two differ only in which values their arguments are, as the layers of a network do.
bool DoTheSame(const ItemProgram& a, const ItemProgram& b);

// Fails unless each instruction has the right number of operands, made before it and in no loop
// that has ended, each load, store and call names something that exists, and each number of each
// output is stored once.
absl::Status Check(const ItemProgram& program);

// Drops what no store or check needs, and orders the rest so that few values are alive at once.
// Constants and loads come just before their first use, or before the loop that has it.
std::vector<Instruction> Schedule(const std::vector<Instruction>& code);

// The instructions that `order` lists, which has each operand before its readers.
std::vector<Instruction> InOrder(const std::vector<Instruction>& code, const ScalarIds& order);

// For each kRepeat its kEnd, and for each other instruction the kRepeat of the innermost loop that
// it is in or ends, or −1.
ScalarIds LoopLinks(const std::vector<Instruction>& code);

// For each value, the instruction after which it is no longer needed. One that a loop reads from
// outside is needed until the kEnd.
ScalarIds LastUses(const std::vector<Instruction>& code);

// About how often one item runs each instruction, and the sum of that.
std::vector<double> TimesRun(const std::vector<Instruction>& code);
double WorkOfItem(const std::vector<Instruction>& code);

// Whether it has a loop so long that it must be possible to stop it.
bool MayRunLong(const std::vector<Instruction>& code);

// Whether it has a check, or a loop of over a million iterations, which a user may have to stop.
bool MayFail(const std::vector<Instruction>& code);

}  // namespace cofactor::fusion
