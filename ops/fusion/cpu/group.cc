#include "cofactor/ops/fusion/cpu/passes.h"

namespace cofactor::fusion {
namespace {

// An instruction, or the terms of a sum, which stay together.
struct Piece {
  ScalarIds ids;
  std::pair<ScalarOp, int> kind;  // with the function of a call
  int round = 0;
};

bool IsAlwaysThere(const Instruction& i) { return i.is_leaf() && i.op != ScalarOp::kLoadRow; }

std::vector<Piece> CutIntoPieces(const std::vector<Instruction>& code) {
  std::vector<Piece> pieces;
  for (ScalarId id = 0; id < std::ssize(code); ++id) {
    const Instruction& i = code[id];
    if (IsAlwaysThere(i)) continue;
    if (pieces.empty() || !AddsATerm(code, id, pieces.back().ids.back())) pieces.emplace_back();
    pieces.back().ids.push_back(id);
    pieces.back().kind = {AddsAProduct(i.op) ? ScalarOp::kMulAdd : i.op,
                          i.op == ScalarOp::kCall ? i.target : 0};
  }
  return pieces;
}

// A piece comes a round after those that it reads, or in the same if they are of its kind.
void AssignRounds(const std::vector<Instruction>& code, std::vector<Piece>& pieces) {
  constexpr size_t kPiecesInWindow = 128;
  std::vector<const Piece*> piece_of(code.size());
  int first_round = 0;
  int last_round = 0;
  for (size_t count = 0; Piece& piece : pieces) {
    const bool is_barrier = code[piece.ids[0]].is_barrier();
    if (count++ % kPiecesInWindow == 0 || is_barrier) first_round = last_round + 1;
    if (is_barrier) count = 0;
    piece.round = first_round;
    for (const ScalarId id : piece.ids) {
      for (const ScalarId operand : code[id].used()) {
        const Piece* const source = piece_of[operand];
        if (source == nullptr) continue;
        const bool joins = source->kind == piece.kind && piece.kind.first != ScalarOp::kCall;
        piece.round = std::max(piece.round, source->round + (joins ? 0 : 1));
      }
      piece_of[id] = &piece;
    }
    last_round = std::max(last_round, piece.round);
  }
}

}  // namespace

bool AddsATerm(const std::vector<Instruction>& code, ScalarId id, ScalarId sum) {
  return (AddsAProduct(code[sum].op) || code[sum].op == ScalarOp::kMul) &&
         AddsAProduct(code[id].op) && code[id].operands[2] == sum;
}

std::vector<Instruction> GroupLikeInstructions(const std::vector<Instruction>& code) {
  std::vector<Piece> pieces = CutIntoPieces(code);
  AssignRounds(code, pieces);
  std::ranges::stable_sort(pieces, {}, [](const Piece& p) { return std::pair(p.round, p.kind); });
  ScalarIds order;
  for (ScalarId id = 0; id < std::ssize(code); ++id) {
    if (IsAlwaysThere(code[id])) order.push_back(id);
  }
  for (const Piece& piece : pieces) order.insert(order.end(), piece.ids.begin(), piece.ids.end());
  return InOrder(code, order);
}

}  // namespace cofactor::fusion
