#include "cofactor/ops/fusion/cuda/block_program.h"

#include "cofactor/ops/fusion/partition/region.h"
#include "cofactor/runtime/session/arena_layout.h"

namespace cofactor::fusion {
namespace {

BlockBuffer BufferFor(const Graph& graph, ValueId root, bool cut, BlockBatch batch) {
  const Shape shape = KnownShapeOf(graph, root);
  const DType dtype = graph[root].type.dtype;
  const auto vector = static_cast<int>(16 / SizeOf(RealTypeOf(dtype)));
  const auto gap_after = [&](int length) { return length % (2 * vector) == 0 ? vector : 0; };
  const auto size = static_cast<int>(Product(shape) * PartsIn(dtype) / (cut ? batch.rows : 1));
  const int64_t last = shape.empty() ? 1 : shape.back() * PartsIn(dtype);
  const int line = size % last == 0 ? static_cast<int>(last) : size;
  int pitch = (size + (size / line - 1) * gap_after(line) + vector - 1) / vector * vector;
  pitch += gap_after(pitch);
  return {.value = root,
          .dtype = dtype,
          .size = size,
          .line = line,
          .gap = gap_after(line),
          .row_pitch = cut ? pitch : 0,
          .bytes = SizeOf(RealTypeOf(dtype)) * pitch * (cut ? batch.rows_per_block() : 1)};
}

class BlockRecorder {
 public:
  BlockRecorder(const Graph& graph, const std::vector<ValueId>& roots,
                const std::vector<int>& readers, BlockBatch batch)
      : graph_(graph), roots_(roots), readers_(readers), program_{batch} {}

  absl::Status Add(int position, const BlockWork& work) {
    const Node& node = graph_.nodes[position];
    const auto* split = std::get_if<SplitNode>(&work.split);
    if (region_ && (split == nullptr || !region_->Objection(*split).empty()))
      COFACTOR_RETURN_IF_ERROR(EndRegion());
    if (split == nullptr) {
      AddRoutine(node, work);
    } else {
      if (!region_) region_.emplace(graph_, roots_, *split);
      COFACTOR_RETURN_IF_ERROR(region_->Add(position, *split));
    }
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) ++reads_[roots_[input]];
    }
    return absl::OkStatus();
  }

  absl::StatusOr<BlockProgram> Finish() && {
    if (region_) COFACTOR_RETURN_IF_ERROR(EndRegion());
    std::vector<const BlockStep*> last_use(program_.buffers.size());
    for (BlockStep& step : program_.steps) {
      for (const int buffer : step.inputs) last_use[buffer] = &step;
      for (const int buffer : step.outputs) {
        last_use[buffer] = &step;
        if (IsStillRead(program_.buffers[buffer].value)) step.stored.push_back(buffer);
      }
    }
    ArenaLayout arena;
    for (const BlockStep& step : program_.steps) {
      for (const auto* fresh : {&step.loaded, &step.outputs}) {
        for (const int buffer : *fresh)
          program_.buffers[buffer].offset = arena.Allocate(program_.buffers[buffer].bytes);
      }
      for (size_t i = 0; i < last_use.size(); ++i) {
        if (last_use[i] == &step) arena.Free(program_.buffers[i].offset, program_.buffers[i].bytes);
      }
    }
    program_.shared_bytes = arena.size();
    return std::move(program_);
  }

 private:
  bool IsStillRead(ValueId root) { return reads_[root] < readers_[root]; }

  void Read(ValueId root, bool cut, BlockStep& step) {
    const auto [entry, is_new] = buffers_.try_emplace({root, cut}, program_.buffers.size());
    step.inputs.push_back(entry->second);
    if (!is_new) return;
    program_.buffers.push_back(BufferFor(graph_, root, cut, program_.batch));
    step.loaded.push_back(entry->second);
  }

  void Write(ValueId value, BlockStep& step) {
    step.outputs.push_back(buffers_[{value, true}] = static_cast<int>(program_.buffers.size()));
    program_.buffers.push_back(BufferFor(graph_, value, true, program_.batch));
  }

  void AddRoutine(const Node& node, const BlockWork& work) {
    const auto& routine = std::get<GroupRoutine>(work.split);
    BlockStep step{routine};
    for (size_t i = 0; i < node.inputs.size(); ++i)
      Read(roots_[node.inputs[i]], work.cut_inputs[i], step);
    for (const ValueId output : node.outputs) Write(output, step);
    program_.instructions += routine.instructions;
    program_.steps.push_back(std::move(step));
  }

  absl::Status EndRegion() {
    COFACTOR_ASSIGN_OR_RETURN(RecordedRegion recorded, std::move(*region_).Finish([&](ValueId id) {
      return IsStillRead(id);
    }));
    region_.reset();
    const int64_t rows = program_.batch.rows;
    const int64_t per_row = recorded.items / rows;
    BlockStep step{BlockStep::Items{std::move(recorded.program), per_row}};
    const ItemProgram& scalars = std::get<BlockStep::Items>(step.work).program;
    for (const Argument& argument : scalars.inputs)
      Read(argument.value, rows == 1 || argument.map.BlockOf(per_row) != 0, step);
    for (const Argument& argument : scalars.outputs) Write(argument.value, step);
    program_.instructions += scalars.code.size();
    program_.steps.push_back(std::move(step));
    return absl::OkStatus();
  }

  const Graph& graph_;
  const std::vector<ValueId>& roots_;
  const std::vector<int>& readers_;
  BlockProgram program_;
  std::optional<Region> region_;
  std::map<ValueId, int> reads_;                     // by the nodes that were added
  std::map<std::pair<ValueId, bool>, int> buffers_;  // by root, and by whether it is cut
};

}  // namespace

absl::StatusOr<BlockProgram> RecordBlock(const Graph& graph, const std::vector<ValueId>& roots,
                                         const std::vector<int>& readers, BlockBatch batch,
                                         std::span<const BlockNode> nodes) {
  BlockRecorder recorder(graph, roots, readers, batch);
  for (const BlockNode& node : nodes)
    COFACTOR_RETURN_IF_ERROR(recorder.Add(node.position, *node.work));
  return std::move(recorder).Finish();
}

}  // namespace cofactor::fusion
