#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "cofactor/ops/fusion/cuda/block_program.h"
#include "cofactor/ops/fusion/cuda/source.h"

namespace cofactor::fusion {
namespace {

std::string SpellRoutine(const GroupRoutine& routine, const BlockStep& step) {
  return absl::Substitute("  failed |= $0(b$1, b$2);\n", routine.function,
                          absl::StrJoin(step.inputs, ", b"), absl::StrJoin(step.outputs, ", b"));
}

// The stores come last, since the compiler would move no load across one.
std::string SpellItems(const BlockStep::Items& items, const BlockStep& step) {
  const ItemProgram& program = items.program;
  std::string body;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const Argument& argument = program.inputs[i];
    std::string block = "0";
    for (const auto& [divisor, factor] : argument.map.terms) {
      if (divisor < items.per_row) absl::StrAppend(&block, " + item / ", divisor, " * ", factor);
    }
    absl::SubstituteAndAppend(&body, "    const auto in$0 = b$1.At<$2, $3>(row, $4);\n", i,
                              step.inputs[i], argument.size, argument.map.stride, block);
  }
  std::string stores;
  for (size_t id = 0; id < program.code.size(); ++id) {
    const Instruction& i = program.code[id];
    if (i.op == ScalarOp::kStore) {
      absl::SubstituteAndAppend(&stores, "    b$0.At<$1>(row, item)[$2] = v$3;\n",
                                step.outputs[i.target], program.outputs[i.target].size, i.element,
                                i.operands[0]);
    } else if (i.op == ScalarOp::kCheck) {
      absl::StrAppend(&body, "    failed |= v", i.operands[0], " != 0;\n");
    } else {
      absl::StrAppend(&body, "    const T v", id, " = ", SpellValue(program, i), ";\n");
    }
  }
  return absl::Substitute(R"(#pragma unroll 1
  for (unsigned i = threadIdx.x; i < kRows * $0; i += $1) {
    using T = $2;
    const unsigned row = i / $0, item = i % $0;
$3$4  }
)",
                          items.per_row, kBlockThreads, SpellType(program.dtype), body, stores);
}

}  // namespace

std::string BlockSource(const BlockProgram& program) {
  std::string body;
  for (int i = 0; const BlockBuffer& buffer : program.buffers) {
    absl::SubstituteAndAppend(
        &body, "  const fusion::Buffer<$0, kRows, $1, $2, $3, $4> b$5{($0*)(shared + $6)};\n",
        SpellType(buffer.dtype), buffer.size, buffer.line, buffer.gap, buffer.row_pitch, i++,
        buffer.offset);
  }
  const auto move = [&](const std::vector<int>& buffers, const char* verb,
                        std::string& parameters) {
    for (const int i : buffers) {
      absl::StrAppend(&parameters, ", ", SpellType(program.buffers[i].dtype), "* all", i);
      absl::SubstituteAndAppend(&body, "  b$0.$1(all$0, first, count);\n", i, verb);
    }
    if (!buffers.empty()) body += "  fusion::WaitForStaging();\n  __syncthreads();\n";
  };
  std::string inputs;
  std::string outputs;
  std::set<std::string> includes;
  for (const BlockStep& step : program.steps) {
    move(step.loaded, "Load", inputs);
    if (const auto* routine = std::get_if<GroupRoutine>(&step.work)) {
      includes.insert(absl::StrCat("#include \"", routine->header, "\"\n"));
      body += SpellRoutine(*routine, step);
    } else {
      body += SpellItems(std::get<BlockStep::Items>(step.work), step);
    }
    body += "  __syncthreads();\n";
    move(step.stored, "Store", outputs);
  }
  return absl::Substitute(R"(#include "cofactor/ops/fusion/cuda/block_prelude.h"
$5using namespace cofactor;
constexpr unsigned kRows = $0;
constexpr int kLanes = $6;
constexpr int kThreads = $1;
extern "C" __global__ void __launch_bounds__($1) Fused(Index rows, FailureSink failures$2$3) {
  extern __shared__ __align__(16) char shared[];
  const Index first = Index{blockIdx.x} * kRows;
  const unsigned count = min(rows - first, Index{kRows});
  bool failed = false;
$4  if (failed) failures.Report(0, 0);
}
)",
                          program.batch.rows_per_block(), kBlockThreads, inputs, outputs, body,
                          absl::StrJoin(includes, ""), program.batch.lanes());
}

}  // namespace cofactor::fusion
