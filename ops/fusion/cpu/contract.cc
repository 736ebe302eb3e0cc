#include "cofactor/ops/fusion/cpu/passes.h"

namespace cofactor::fusion {

std::vector<Instruction> ContractProducts(const ItemProgram& program) {
  std::vector<Instruction> code = program.code;
  // A use beyond a barrier counts twice, which keeps the value where it is.
  std::vector<int> uses(code.size());
  for (ScalarId id = 0, barrier = 0; Instruction& i : code) {
    if (i.is_barrier()) barrier = id;
    for (const ScalarId operand : i.used()) uses[operand] += operand < barrier ? 2 : 1;
    if (i.op == ScalarOp::kGetExponent || i.op == ScalarOp::kMulByFloorPow2) {
      i.target = static_cast<int>(program.functions.size() + i.used().size() - 1);
      i.op = ScalarOp::kCall;
    }
    ++id;
  }
  // These are placed by their one reader, so that the terms of a sum are side by side.
  std::vector<bool> waits(code.size());
  const auto is_lone_product = [&](ScalarId id) {
    return code[id].op == ScalarOp::kMul && uses[id] == 1;
  };
  for (Instruction& i : code) {
    if (i.op != ScalarOp::kAdd) continue;
    ScalarId sum = i.operands[0];
    ScalarId product = i.operands[1];
    if (!is_lone_product(product)) std::swap(sum, product);
    if (!is_lone_product(product)) continue;
    i.op = ScalarOp::kMulAdd;
    i.operands = {code[product].operands[0], code[product].operands[1], sum, -1};
    waits[product] = true;
    waits[sum] = uses[sum] == 1 && (code[sum].op == ScalarOp::kMul || AddsAProduct(code[sum].op));
  }
  ScalarIds order;
  for (ScalarId id = 0; id < std::ssize(code); ++id) {
    if (waits[id]) continue;
    const size_t last_term = order.size();
    order.push_back(id);
    while (AddsAProduct(code[order.back()].op) && waits[code[order.back()].operands[2]])
      order.push_back(code[order.back()].operands[2]);
    std::reverse(order.begin() + last_term, order.end());
  }
  return InOrder(code, order);
}

}  // namespace cofactor::fusion
