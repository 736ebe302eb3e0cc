#include "cofactor/ops/fusion/cuda/source.h"

#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/substitute.h"

namespace cofactor::fusion {
namespace {

class SegmentWriter {
 public:
  SegmentWriter(const ItemProgram& program, const Segments& segments)
      : program_(program),
        segments_(segments),
        links_(LoopLinks(program.code)),
        may_run_long_(MayRunLong(program.code)) {}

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
    for (size_t i = 0; i < sizes_.size(); ++i) absl::StrAppend(&parameters_, ", Index size", i);
    source.sizes = sizes_;
    // Blocks must not be quick, or starting them takes longer than running them.
    // A long loop spills, and is faster with few warps to share a processor's cache.
    const size_t max_warps = longest_loop_ > 2000 ? 1 : 4;
    const size_t warp_bytes = staged_bytes_ + SizeOf(program_.dtype) * 32 * (widest_chunk_ | 1);
    const size_t warps = std::min(max_warps, max_shared_bytes / warp_bytes);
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
  int fuel = fusion::kFuelOfThread;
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
    absl::StrAppend(&body_, program_.code[id].op == ScalarOp::kCarried ? "  T v" : "  const T v",
                    id, " = ", value, ";\n");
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

  // The name of a parameter that has this value.
  std::string Size(int64_t value) {
    sizes_.push_back(value);
    return absl::StrCat("size", sizes_.size() - 1);
  }

  void WriteStep(ScalarId id) {
    using enum ScalarOp;
    const Instruction& i = program_.code[id];
    for (const ScalarId operand : i.used()) Use(operand);
    const std::string first = absl::StrCat("v", i.operands[0]);
    switch (i.op) {
      case kStore: return WriteStore(i, first);
      case kStoreRow:
        return absl::SubstituteAndAppend(&body_, "  $0row$1[$2] = $3;\n", OnlyOnceIfShared(i),
                                         i.target, i.element, first);
      case kCheck:
        // Other threads may be in loops that only a report of it ends.
        return absl::SubstituteAndAppend(
            &body_,
            may_run_long_ ? "  if ($0 != 0) failures.Report(0, 0);\n" : "  failed |= $0 != 0;\n",
            first);
      case kRepeat: return BeginLoop(id);
      case kNext: return absl::StrAppend(&body_, "  ", first, " = v", i.operands[1], ";\n");
      case kEnd: return absl::StrAppend(&body_, "  }\n");
      default: Define(id, SpellValue(program_, i));
    }
    if (segments_.slot[id] >= 0)
      absl::StrAppend(&body_, "  carried[", 32 * segments_.slot[id], "] = v", id, ";\n");
  }

  std::string_view OnlyOnceIfShared(const Instruction& store) const {
    return program_.outputs[store.target].map.is_uniform() ? "if (warp.item == 0) " : "";
  }

  void BeginLoop(ScalarId loop) {
    const Instruction& repeat = program_.code[loop];
    longest_loop_ = std::max<int>(longest_loop_, links_[loop] - loop);
    std::string rows;
    std::string advance;
    for (const Instruction& i : std::span(program_.code).subspan(loop, links_[loop] - loop)) {
      for (const ScalarId operand : i.used()) {
        if (operand < loop) Use(operand);
      }
      const bool loads = i.op == ScalarOp::kLoadRow;
      if (loads ? !loads_.try_emplace(i.target).second
                : i.op != ScalarOp::kStoreRow || !outputs_.insert(i.target).second)
        continue;
      const Rows& own = *(loads ? program_.inputs : program_.outputs)[i.target].rows;
      const std::string name = absl::StrCat(loads ? "in" : "row", i.target);
      const std::string step = Size(own.step);
      const std::string start = Size(own.first);
      absl::SubstituteAndAppend(&body_, "  auto* $0 = $1$2 + ($3 + warp.item * $4);\n", name,
                                loads ? "all" : "out", i.target, start, Size(own.item_stride));
      absl::StrAppend(&advance, ", ", name, " += ", step);
      if (loads) absl::SubstituteAndAppend(&rows, "  fusion::PrefetchRow($0, $1);\n", name, step);
    }
    std::string goes_on = repeat.count == 1 ? "i < 1" : "i < " + Size(repeat.count);
    if (!repeat.used().empty()) absl::StrAppend(&goes_on, " && v", repeat.operands[0], " != 0");
    absl::SubstituteAndAppend(&body_, "#pragma unroll 1\n  for (Index i = 0; $0; ++i$1) {\n$2",
                              goes_on, advance, rows);
    if (may_run_long_ && repeat.count > 1) {
      absl::StrAppend(&body_, "  if ((fuel -= ", links_[loop] - loop,
                      ") < 0 && fusion::MustStop(failures, fuel)) { failed = true; break; }\n");
    }
  }

  void WriteStore(const Instruction& store, const std::string& value) {
    outputs_.insert(store.target);
    const int size = program_.outputs[store.target].size;
    if (const std::string_view once = OnlyOnceIfShared(store); !once.empty())
      return absl::StrAppend(&body_, "  ", once, "out", store.target, "[", store.element,
                             "] = ", value, ";\n");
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
    if (argument.rows) return;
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
  const ScalarIds links_;
  const bool may_run_long_;
  std::vector<int64_t> sizes_;
  absl::flat_hash_set<ScalarId> defined_;
  std::map<int, int> loads_;  // of each input
  std::set<int> outputs_;
  int widest_chunk_ = 0;
  int longest_loop_ = 0;     // in instructions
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
