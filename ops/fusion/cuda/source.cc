#include "cofactor/ops/fusion/cuda/source.h"

#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/substitute.h"

namespace cofactor::fusion {
namespace {

class SegmentWriter {
 public:
  SegmentWriter(const ItemProgram& program, const Segments& segments)
      : program_(program), segments_(segments) {}

  SegmentSource Write(const ScalarIds& steps, size_t max_shared_bytes) && {
    for (const ScalarId id : steps) WriteStep(id);
    SegmentSource source;
    for (const auto& [argument, loads] : loads_) {
      DeclareInput(argument, loads);
      source.inputs.push_back(argument);
    }
    for (const int argument : outputs_) {
      absl::StrAppend(&parameters_, ", ", SpellType(program_.outputs[argument].dtype),
                      "* __restrict__ out", argument);
      source.outputs.push_back(argument);
    }
    // Blocks must not be quick, or starting them takes longer than running them.
    constexpr size_t kMaxWarps = 4;
    const size_t warp_bytes = staged_bytes_ + SizeOf(program_.dtype) * 32 * (widest_chunk_ | 1);
    const size_t warps = std::min(kMaxWarps, max_shared_bytes / warp_bytes);
    source.threads_per_block = static_cast<int>(32 * warps);
    source.shared_bytes = warps * warp_bytes;
    source.text = absl::Substitute(
        R"(#include "cofactor/ops/fusion/cuda/prelude.h"
using namespace cofactor;
using T = $0;
constexpr int kWarps = $1;
struct Shared {
  T chunk[32 * $4];
$7};
extern "C" __global__ void __launch_bounds__(32 * kWarps)
Fused(Index begin, Index end, FailureSink failures, T* __restrict__ carried$2) {
  const fusion::Warp<kWarps> warp(begin, end);
  if (warp.count <= 0) return;
  carried += (warp.first - begin) * $3 + warp.lane;
  extern __shared__ Shared of_warps[];
  Shared& shared = of_warps[warp.index];
$5  fusion::WaitForStaging();
  bool failed = false;
$6  if (failed) failures.Report(0, 0);
}
)",
        SpellType(program_.dtype), warps, parameters_, segments_.slots, widest_chunk_ | 1,
        declarations_, body_, staged_);
    return source;
  }

 private:
  // Larger blocks of the items pass through shared memory.
  static constexpr int kMaxDirectElements = 2;

  void Define(ScalarId id, const std::string& value) {
    absl::StrAppend(&body_, "  const T v", id, " = ", value, ";\n");
    defined_.insert(id);
  }

  // Fetches a value, if this segment has not met it.
  void Use(ScalarId id) {
    if (defined_.contains(id)) return;
    const Instruction& i = program_.code[id];
    if (i.op == ScalarOp::kLoad) ++loads_[i.target];
    Define(id, i.is_leaf() ? SpellValue(program_, i)
                           : absl::StrCat("carried[", 32 * segments_.slot[id], "]"));
  }

  void WriteStep(ScalarId id) {
    const Instruction& i = program_.code[id];
    for (const ScalarId operand : i.used()) Use(operand);
    const std::string first = absl::StrCat("v", i.operands[0]);
    if (i.op == ScalarOp::kStore) return WriteStore(i, first);
    if (i.op == ScalarOp::kCheck) return absl::StrAppend(&body_, "  failed |= ", first, " != 0;\n");
    Define(id, SpellValue(program_, i));
    if (segments_.slot[id] >= 0)
      absl::StrAppend(&body_, "  carried[", 32 * segments_.slot[id], "] = v", id, ";\n");
  }

  void WriteStore(const Instruction& store, const std::string& value) {
    outputs_.insert(store.target);
    const int size = program_.outputs[store.target].size;
    if (size <= kMaxDirectElements) {
      return absl::SubstituteAndAppend(&body_, "  out$0[warp.item * $1 + $2] = $3;\n", store.target,
                                       size, store.element, value);
    }
    const int first = store.element / kChunkElements * kChunkElements;
    const int width = std::min(kChunkElements, size - first);
    widest_chunk_ = std::max(widest_chunk_, width);
    absl::SubstituteAndAppend(&body_, "  shared.chunk[warp.lane * $0 + $1] = $2;\n", width | 1,
                              store.element - first, value);
    if (store.element == first + width - 1) {
      absl::SubstituteAndAppend(&body_,
                                "  fusion::WriteChunk<$0, $1>(shared.chunk, warp.count, "
                                "out$2 + (warp.first * $1 + $3));\n",
                                width, size, store.target, first);
    }
  }

  // An input passes through shared memory if much of it is read, and there is room.
  void DeclareInput(int index, int loads) {
    constexpr size_t kMaxStagedBytes = 30 << 10;
    const Argument& argument = program_.inputs[index];
    const std::string_view type = SpellType(argument.dtype);
    absl::StrAppend(&parameters_, ", const ", type, "* __restrict__ all", index);
    std::string block = argument.map.is_dense() ? "warp.item" : "0";
    for (size_t term = 0; !argument.map.is_dense() && term < argument.map.terms.size(); ++term) {
      absl::SubstituteAndAppend(&parameters_, ", Index reciprocal$0_$1, Index factor$0_$1", index,
                                term);
      absl::SubstituteAndAppend(&block, " + warp.Quotient(reciprocal$0_$1) * factor$0_$1", index,
                                term);
    }
    std::string own = absl::StrCat("all", index, " + (", block, ") * ", argument.size);
    const size_t bytes = SizeOf(RealTypeOf(argument.dtype)) * 32 * (argument.size | 1);
    if (argument.map.is_dense() && argument.size > 4 && 4 * loads >= argument.size &&
        staged_bytes_ + bytes <= kMaxStagedBytes) {
      staged_bytes_ += bytes;
      absl::SubstituteAndAppend(&staged_, "  $0 staged$1[32 * $2];\n", type, index,
                                argument.size | 1);
      own = absl::Substitute("warp.Stage<$0>(all$1, shared.staged$1)", argument.size, index);
    }
    absl::StrAppend(&declarations_, "  const ", type, "* const in", index, " = ", own, ";\n");
  }

  const ItemProgram& program_;
  const Segments& segments_;
  absl::flat_hash_set<ScalarId> defined_;
  std::map<int, int> loads_;  // of each input
  std::set<int> outputs_;
  int widest_chunk_ = 0;
  size_t staged_bytes_ = 0;  // of one warp
  std::string parameters_;
  std::string staged_;
  std::string declarations_;
  std::string body_;
};

}  // namespace

SegmentSource CudaSource(const ItemProgram& program, const Segments& segments, size_t index,
                         size_t max_shared_bytes) {
  return SegmentWriter(program, segments).Write(segments.steps[index], max_shared_bytes);
}

}  // namespace cofactor::fusion
