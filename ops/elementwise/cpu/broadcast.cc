#include "cofactor/ops/elementwise/cpu/loops.h"
#include "cofactor/ops/word.h"
#include "cofactor/runtime/cpu/blocked_walk.h"

namespace cofactor::cpu {
namespace {

constexpr int kMaxInputs = ElementwiseProblem::kMaxInputs;
using Blocks = BlockedWalk<kMaxInputs>;

// The elements of one input in a block. They are kept, since the next block often has the same.
class DenseCopy {
 public:
  const void* Of(const std::byte* first, size_t bytes, const Blocks::Operand& input, Index length) {
    if (input.is_dense) return first;
    if (first == first_ && length <= length_) return copy_;
    first_ = first;
    length_ = length;
    VisitWord(bytes, [&]<class Word>() {
      const Word* const from = reinterpret_cast<const Word*>(first);
      Word* __restrict const to = reinterpret_cast<Word*>(copy_);
      if (input.is_still) return void(std::fill_n(to, length, Word(*from)));
#pragma GCC unroll 4
      for (Index e = 0; e < length; ++e) to[e] = from[input.moves[e]];
    });
    return copy_;
  }

 private:
  alignas(64) std::byte copy_[Blocks::kMaxBlock * sizeof(TwoWords)];
  const std::byte* first_ = nullptr;
  Index length_ = 0;
};

struct Mapper {
  void operator()(const ElementwiseProblem& problem, Stream& /*stream*/, int threads) const {
    bool is_dense = problem.walk.rank == 1;
    for (int i = 0; i < arity; ++i) is_dense &= problem.walk.inner_stride(i) == 1;
    is_dense || problem.walk.count == 1 ? MapDense(problem, threads) : MapBlocks(problem, threads);
  }

  void MapDense(const ElementwiseProblem& problem, int threads) const {
    ParallelFor(threads, problem.walk.count, cycles, [&](Index begin, Index end, int) {
      const void* inputs[kMaxInputs];
      for (int i = 0; i < arity; ++i) inputs[i] = InputAt(problem, i, begin);
      loop(inputs, OutputAt(problem, begin), end - begin);
    });
  }

  // Along a long last axis an input is dense or still, and either is cheaper than a table.
  void MapBlocks(const ElementwiseProblem& problem, int threads) const {
    constexpr Index kLongAxis = 32;
    const Index last = problem.walk.inner_size();
    const Blocks blocks(problem.walk, last >= kLongAxis ? last : Blocks::kMaxBlock);
    const auto map_range = [&](Index begin, Index end, int) {
      DenseCopy copies[kMaxInputs];
      blocks.ForEachBlock(begin, end, [&](Index position, auto offsets, Index length) {
        const void* inputs[kMaxInputs];
        for (int i = 0; i < arity; ++i) {
          inputs[i] = copies[i].Of(InputAt(problem, i, offsets[i]), input_bytes[i],
                                   blocks.operand(i), length);
        }
        loop(inputs, OutputAt(problem, position), length);
      });
    };
    ParallelFor(threads, blocks.blocks(), blocks.block_size() * cycles, map_range);
  }

  const std::byte* InputAt(const ElementwiseProblem& problem, int i, Index offset) const {
    return static_cast<const std::byte*>(problem.inputs[i]) + offset * input_bytes[i];
  }
  void* OutputAt(const ElementwiseProblem& problem, Index position) const {
    return static_cast<std::byte*>(problem.output) + position * output_bytes;
  }

  DenseLoop loop;
  Index cycles;
  int arity;
  size_t output_bytes;
  size_t input_bytes[kMaxInputs] = {};
};

}  // namespace

KernelFactory BroadcastingKernel(DenseLoop loop, Index cycles) {
  return [=](const KernelRequest& request) {
    Mapper mapper{loop, cycles, static_cast<int>(request.inputs.size()),
                  SizeOf(request.outputs[0].dtype)};
    for (int i = 0; i < mapper.arity; ++i) mapper.input_bytes[i] = SizeOf(request.inputs[i].dtype);
    return ElementwiseKernel(mapper)(request);
  };
}

}  // namespace cofactor::cpu
