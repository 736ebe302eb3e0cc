// A Loop or a laid-out Scan as a loop of an item program.
#include <numeric>

#include "cofactor/ops/control/any_item.h"
#include "cofactor/ops/control/laid_out.h"
#include "cofactor/ops/fusion/ir/recorder.h"
#include "cofactor/ops/fusion/partition/control_work.h"
#include "cofactor/ops/fusion/partition/record_node.h"

namespace cofactor::fusion {
namespace {

// Where an item's rows are in a sequence. None if they are not in one piece each, or for a nested
// loop, if the item does not have them among its own numbers of the sequence.
std::optional<Rows> RowsOf(const TensorType& sequence, SequenceLayout layout, Share share,
                           int64_t items, bool is_nested) {
  const Shape shape = *sequence.shape();
  const int64_t outer = layout.axis == 0 ? 1 : shape[0];
  const int64_t row = Product(std::span(shape).subspan(layout.axis + 1)) * PartsIn(sequence.dtype);
  const int64_t parts = share == kOwn ? items : 1;
  const bool splits_rows = outer != parts;
  if (row > INT32_MAX || (splits_rows && (outer != 1 || is_nested || row % parts != 0))) return {};
  const int64_t size = splits_rows ? row / parts : row;
  return Rows{static_cast<int>(size), layout.first * row, layout.step * row,
              share == kWhole ? 0 : (splits_rows ? size : shape[layout.axis] * row)};
}

class LoopRecording {
 public:
  LoopRecording(ControlWork& work, bool is_nested)
      : body_graph_(work.node.Get<Subgraph>("body")),
        parts_(work.node),
        common_(work.common()),
        is_unrolled_(is_nested && parts_.sequences + parts_.stacked > 0) {
    const Node& node = work.node;
    shares_.assign(parts_.first_result, common_);
    for (size_t i = parts_.first_result; i < parts_.body.outputs.size(); ++i)
      shares_.push_back(work.around.ShareOf(ResultType(i)));
    parts_.is_scan ? void(count_ = node.Int("count")) : ReadCountAndCondition(work);
    std::vector<std::optional<Share>> wanted(shares_.begin(), shares_.end());
    if (flag_) wanted[0].reset();
    body_ = std::make_shared<Body>(body_graph_, wanted, work.around);
    for (size_t i = 0; i < parts_.carried; ++i) {
      const Share share = shares_[parts_.first_result + i];
      sizes_.push_back(work.around.SizeOf(ResultType(parts_.first_result + i), share));
      work.Read(parts_.first_input + i, share);
      work.Write(share, sizes_.back());
    }
    ReadSequences(work);
    WriteStacks(work);
    work.ReadCaptures(*body_, parts_.body, node.NumOwnInputs(), node.inputs.size());
  }

  int64_t cost() const {
    return (body_->cost() + 1) * (is_unrolled_ ? std::min<int64_t>(count_, INT16_MAX) : 1);
  }

  std::vector<ScalarIds> operator()(std::vector<Shares> inputs) const {
    Recorder& recorder = Recorder::Current();
    const ScalarId limit = has_limit_ ? OnlyNumber(inputs[0][common_]) : -1;
    const auto within_limit = [&](ScalarId wish, ScalarId done) {
      return has_limit_ ? recorder.Emit(ScalarOp::kIfLess, done, limit, wish, recorder.Constant(0))
                        : wish;
    };
    // The condition, the number of the iteration, and then the carried values.
    ScalarIds state = {reads_condition_ ? OnlyNumber(inputs[1][common_]) : recorder.Constant(1),
                       recorder.Constant(0)};
    if (flag_) state[0] = recorder.Where(OnlyNumber(Flag(inputs)), state[0], recorder.Constant(0));
    state[0] = within_limit(state[0], state[1]);
    for (size_t i = 0; i < parts_.carried; ++i) {
      ScalarIds& initial = Carried(inputs, i);
      initial.resize(sizes_[i], recorder.Unknown());
      state.insert(state.end(), initial.begin(), initial.end());
    }
    if (flag_ && !LeavesIdleItemsAlone(inputs)) recorder.Check(recorder.Unknown());

    std::vector<ScalarIds> results;
    const auto iterate = [&](const ScalarIds& current) {
      SetState(current, inputs);
      if (flag_) Flag(inputs) = {recorder.Constant(1)};
      results = body_->Record(inputs);
      ScalarIds next = {current[0],
                        recorder.Emit(ScalarOp::kAdd, current[1], recorder.Constant(1))};
      if (has_limit_ || (!parts_.is_scan && body_->Reads(0, common_)))
        recorder.CheckIsExact(next[1]);
      if (has_condition_) next[0] = within_limit(results[flag_ ? 1 + *flag_ : 0][0], next[1]);
      for (size_t i = parts_.first_result; i < results.size(); ++i) {
        for (const ScalarId id : results[i]) {
          if (i < parts_.first_result + parts_.carried) next.push_back(id);
          if (kIndexTypes.Has(ResultType(i).dtype)) recorder.CheckIsExact(id);
        }
      }
      return next;
    };
    std::vector<ScalarIds> stacks(parts_.stacked);
    if (is_unrolled_) {
      const std::vector<Shares> whole = inputs;
      for (int64_t iteration = 0; iteration < count_; ++iteration) {
        TakeRows(whole, iteration, inputs);
        state = iterate(state);
        for (size_t i = 0; i < stacks.size(); ++i) PutRow(results, i, iteration, stacks[i]);
      }
    } else {
      state = recorder.Repeat(count_, has_condition_, state, iterate);
      if (!stacks.empty()) stacks.assign(results.end() - std::ssize(stacks), results.end());
    }
    SetState(state, inputs);
    std::vector<ScalarIds> outputs;
    for (size_t i = 0; i < parts_.carried; ++i) {
      for (const ScalarId id : outputs.emplace_back(Carried(inputs, i))) {
        if (kIndexTypes.Has(ResultType(parts_.first_result + i).dtype)) recorder.CheckIsExact(id);
      }
    }
    outputs.insert(outputs.end(), stacks.begin(), stacks.end());
    return outputs;
  }

  bool has_rows_in_one_piece = true;

 private:
  struct Sequence {
    size_t input;
    Share share;
    Rows rows;
  };

  const TensorType& ResultType(size_t i) const {
    return parts_.body[parts_.body.outputs[i].value].type;
  }
  ScalarIds& Carried(std::vector<Shares>& inputs, size_t i) const {
    return inputs[parts_.first_input + i][shares_[parts_.first_result + i]];
  }
  ScalarIds& Flag(std::vector<Shares>& inputs) const { return Carried(inputs, *flag_); }

  void ReadCountAndCondition(ControlWork& work) {
    const std::vector<ValueId>& inputs = work.node.inputs;
    const Graph& body = parts_.body;
    const ValueId flags = FlagsOfAnyItem(body, body.outputs[0].value);
    for (size_t i = 0; flags != kNoValue && i < parts_.carried; ++i) {
      if (BehindAliases(body, body.outputs[1 + i].value) == flags &&
          NumbersIn(body[flags].type) == work.around.items)
        flag_ = i;
    }
    reads_condition_ =
        inputs[1] != kNoValue && (!flag_ || FlagsOfAnyItem(work.graph, inputs[1]) !=
                                                BehindAliases(work.graph, inputs[2 + *flag_]));
    if (reads_condition_) work.Read(1, common_);
    if (inputs[0] != kNoValue && work.graph[inputs[0]].constant.defined()) {
      count_ = work.graph[inputs[0]].constant.values<const int64_t>()[0];
    } else if (inputs[0] != kNoValue) {
      has_limit_ = true;
      work.Read(0, common_);
    }
    has_condition_ = has_limit_ || inputs[1] != kNoValue || !NeverBreaks(body);
  }

  void ReadSequences(ControlWork& work) {
    for (size_t i = 0; i < parts_.sequences; ++i) {
      const size_t input = parts_.carried + i;
      for (const Share share : {kOwn, kWhole}) {
        if (!body_->Reads(input, share)) continue;
        const std::optional<Rows> rows =
            RowsOf(work.graph[work.node.inputs[input]].type, LayoutOfSequence(work.node, i), share,
                   work.around.items, is_unrolled_);
        if (!rows) continue;
        work.Read(input, share, is_unrolled_ ? std::nullopt : rows);
        sequences_.push_back({input, share, *rows});
      }
    }
  }

  void WriteStacks(ControlWork& work) {
    for (size_t i = 0; i < parts_.stacked; ++i) {
      const Share share = shares_[parts_.carried + i];
      const std::optional<Rows> rows =
          RowsOf(work.graph[work.node.outputs[parts_.carried + i]].type,
                 LayoutOfSequence(work.node, parts_.sequences + i), share, work.around.items,
                 is_unrolled_);
      has_rows_in_one_piece = has_rows_in_one_piece && rows;
      if (!rows) return;
      stacks_.push_back(*rows);
      is_unrolled_ ? work.Write(share, rows->size * count_) : work.Write(share, rows->size, rows);
    }
  }

  void SetState(const ScalarIds& state, std::vector<Shares>& inputs) const {
    if (!parts_.is_scan) {
      inputs[0] = inputs[1] = {};
      inputs[0][common_] = {state[1]};
      inputs[1][common_] = {Recorder::Current().Constant(1)};
    }
    auto next = state.begin() + 2;
    for (size_t i = 0; i < parts_.carried; next += sizes_[i++])
      Carried(inputs, i).assign(next, next + sizes_[i]);
  }

  // Whether an iteration changes nothing for an item whose flag is false.
  bool LeavesIdleItemsAlone(std::vector<Shares> inputs) const {
    Recorder& recorder = Recorder::Current();
    ScalarIds state(2 + std::reduce(sizes_.begin(), sizes_.end()));
    std::ranges::generate(state, [&] { return recorder.Unknown(); });
    SetState(state, inputs);
    Flag(inputs) = {recorder.Constant(0)};
    std::vector<ScalarIds> results;
    recorder.Try([&] { results = body_->Record(inputs); });
    return std::ranges::all_of(std::views::iota(size_t{0}, parts_.carried),
                               [&](size_t i) { return results[1 + i] == Carried(inputs, i); });
  }

  void TakeRows(const std::vector<Shares>& whole, int64_t iteration,
                std::vector<Shares>& inputs) const {
    for (const auto& [input, share, rows] : sequences_) {
      if (whole[input][share].empty()) continue;
      const auto row = whole[input][share].begin() + rows.first + iteration * rows.step;
      inputs[input][share].assign(row, row + rows.size);
    }
  }

  void PutRow(const std::vector<ScalarIds>& results, size_t i, int64_t iteration,
              ScalarIds& stack) const {
    const Rows& rows = stacks_[i];
    stack.resize(rows.size * count_);
    std::ranges::copy(results[parts_.carried + i],
                      stack.begin() + rows.first + iteration * rows.step);
  }

  Subgraph body_graph_;  // keeps that of `parts_` alive
  LoopParts parts_;
  Share common_;
  bool is_unrolled_;
  int64_t count_ = kEndless;
  bool has_limit_ = false;  // a count that is known only in the run
  bool reads_condition_ = false;
  bool has_condition_ = false;
  std::optional<size_t> flag_;  // the carried value that has the flags behind the condition
  std::vector<Share> shares_;   // of the body's outputs
  std::vector<int64_t> sizes_;  // of the carried values
  std::vector<Sequence> sequences_;
  std::vector<Rows> stacks_;
  std::shared_ptr<const Body> body_;
};

}  // namespace

absl::StatusOr<SplitNode> SplitLoop(ControlWork& work, bool is_nested) {
  const LoopRecording recording(work, is_nested);
  if (!recording.has_rows_in_one_piece)
    return Unsupported("stacks values that do not keep the items of the batch apart");
  return std::move(work).Finish(recording.cost(), recording);
}

}  // namespace cofactor::fusion
