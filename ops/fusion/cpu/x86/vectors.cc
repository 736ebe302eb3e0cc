#include "cofactor/ops/fusion/cpu/x86/vectors.h"

#include <bit>

namespace cofactor::fusion::x86 {
namespace {

// A bit for each lane that has the number that is wanted there.
unsigned Matches(const Lanes& content, const Lanes& wanted) {
  unsigned bits = 0;
  for (int lane = 0; lane < kMaxLanesInPack; ++lane)
    bits |= wanted[lane] >= 0 && wanted[lane] == content[lane] ? 1U << lane : 0;
  return bits;
}

int FirstLane(const Lanes& lanes) { return std::countr_zero(Matches(lanes, lanes)); }

int LaneWith(const Lanes& content, ScalarId id) {
  const auto* const found = std::ranges::find(content, id);
  return id < 0 || found == content.end() ? -1 : static_cast<int>(found - content.begin());
}

}  // namespace

VectorWriter::VectorWriter(const ItemProgram& program, const std::vector<Instruction>& scalars)
    : width(LanesInPack(program.dtype)),
      program_(program),
      scalars_(scalars),
      as_scalar_(scalars.size()),
      holders_(scalars.size()) {
  for (ScalarId id = 0; const Instruction& i : scalars) {
    if (i.is_leaf()) loads_[{i.op, i.target, i.element}] = id;
    ++id;
  }
}

ScalarId VectorWriter::Write(const Instruction& instruction, int cost) {
  out_.code.push_back(instruction);
  content_.emplace_back();
  wanted_at_.push_back(position_);
  cost_ += cost;
  return static_cast<ScalarId>(out_.code.size() - 1);
}

ScalarId VectorWriter::WriteVector(Instruction instruction, const Lanes& content, int cost) {
  instruction.is_vector = true;
  const ScalarId vector = Write(instruction, cost);
  content_[vector] = content;
  for (int lane = 0; lane < width; ++lane) {
    if (LaneWith(content, content[lane]) != lane) continue;
    holders_[content[lane]].push_back({vector, lane});
    held_.push_back(content[lane]);
  }
  return vector;
}

void VectorWriter::ForgetHoldersAfter(size_t count) {
  for (; held_.size() > count; held_.pop_back()) holders_[held_.back()].pop_back();
}

void VectorWriter::UndoPacks(const Mark& mark) {
  out_.code.resize(mark.instructions);
  content_.resize(mark.instructions);
  wanted_at_.resize(mark.instructions);
  out_.tables.resize(mark.tables);
  ForgetHoldersAfter(mark.held);
  cost_ = mark.cost;
}

void VectorWriter::WriteScalar(ScalarId id) {
  position_ = id;
  Instruction i = scalars_[id];
  for (ScalarId& operand : i.used()) operand = as_scalar_[operand];
  as_scalar_[id] = Write(i, 0);
  if (i.op == ScalarOp::kRepeat) held_before_.push_back(held_.size());
  if (i.op != ScalarOp::kEnd) return;
  ForgetHoldersAfter(held_before_.back());
  held_before_.pop_back();
}

void VectorWriter::WritePack(const Lanes& members) {
  Instruction pack = scalars_[members[FirstLane(members)]];
  // A store waits for all of its numbers, and anything else is done when the first is needed.
  position_ = std::ranges::max(members);
  for (const ScalarId id : members) {
    if (id >= 0 && pack.has_result()) position_ = std::min(position_, id);
  }
  for (size_t which = 0; ScalarId& operand : pack.used()) {
    Lanes wanted;
    for (int lane = 0; lane < width; ++lane) {
      if (members[lane] >= 0) wanted[lane] = scalars_[members[lane]].operands[which];
    }
    operand = Gather(wanted);
    ++which;
  }
  const ScalarId vector = WriteVector(pack, members, 0);
  for (int lane = 0; lane < width && pack.has_result(); ++lane) {
    if (members[lane] < 0) continue;
    as_scalar_[members[lane]] =
        Write({.op = ScalarOp::kLane, .operands = {vector, -1, -1, -1}, .element = lane}, 0);
  }
}

ScalarId VectorWriter::Gather(Lanes wanted) {
  ScalarId whole = -1;
  while (Matches(wanted, wanted) != 0) {
    const ScalarId part = GatherSome(wanted);
    const unsigned found = Matches(content_[part], wanted);
    Lanes merged = content_[whole < 0 ? part : whole];
    for (int lane = 0; lane < width; ++lane) {
      if ((found >> lane & 1U) != 0) merged[lane] = std::exchange(wanted[lane], -1);
    }
    const Instruction merge = {ScalarOp::kMerge, {whole, part, -1, -1}, 0, static_cast<int>(found)};
    whole = whole < 0 ? part : WriteVector(merge, merged, 1);
  }
  return whole;
}

// A vector with the first of these numbers in its lane, and as many of the others as come with it.
ScalarId VectorWriter::GatherSome(const Lanes& wanted) {
  const int first = FirstLane(wanted);
  const ScalarId id = wanted[first];
  if (scalars_[id].op == ScalarOp::kConstant) return Table(wanted);
  if (scalars_[id].is_leaf()) LoadAround(id, first);

  // Each way is worth the lanes that it fills, and a little more if it is free.
  Instruction best = {ScalarOp::kBroadcast, {as_scalar_[id], -1, -1, -1}};
  int most = 2 * static_cast<int>(std::ranges::count(wanted, id));
  const auto consider = [&](ScalarOp op, ScalarId vector, int worth) {
    if (worth > most) best = {op, {vector, -1, -1, -1}};
    most = std::max(most, worth);
  };
  constexpr size_t kLatest = 12;  // which keeps the time linear
  const std::span<const Holder> all = holders_[id];
  for (const auto [vector, lane] : all.last(std::min(all.size(), kLatest))) {
    const Lanes& content = content_[vector];
    const auto anywhere =
        std::ranges::count_if(wanted, [&](ScalarId x) { return LaneWith(content, x) >= 0; });
    consider(ScalarOp::kPermute, vector, 2 * static_cast<int>(anywhere));
    if (content[first] == id)
      consider(ScalarOp::kCopy, vector, 2 * std::popcount(Matches(content, wanted)) + 1);
  }
  if (best.op == ScalarOp::kCopy) return best.operands[0];
  Lanes content;
  if (best.op == ScalarOp::kBroadcast) {
    std::fill_n(content.begin(), width, id);
    return WriteVector(best, content, 1);
  }
  // An idle lane repeats a number in use, which cannot be slow to work on unless that is too.
  const Lanes& source = content_[best.operands[0]];
  for (int lane = 0; lane < width; ++lane) {
    content[lane] = LaneWith(source, wanted[lane]) >= 0 ? wanted[lane] : id;
    best.element |= LaneWith(source, content[lane]) << (4 * lane);
  }
  return WriteVector(best, content, 2);
}

ScalarId VectorWriter::Table(const Lanes& wanted) {
  Lanes content;
  auto& numbers = out_.tables.emplace_back();
  for (int lane = 0; lane < width; ++lane) {
    const bool is_constant = wanted[lane] >= 0 && scalars_[wanted[lane]].op == ScalarOp::kConstant;
    content[lane] = wanted[is_constant ? lane : FirstLane(wanted)];
    numbers[lane] = scalars_[content[lane]].number;
  }
  const ScalarId vector =
      Write({.op = ScalarOp::kConstant, .is_vector = true, .count = std::ssize(out_.tables)}, 0);
  content_[vector] = content;
  return vector;
}

// Offers the neighbours of an element of an input as a vector, with that one near the given lane.
void VectorWriter::LoadAround(ScalarId load, int lane) {
  Instruction window = scalars_[load];
  const int size = program_.inputs[window.target].size;
  if (size < width) return;
  window.element = std::clamp(window.element - lane, 0, size - width);
  const auto is_known = [&](const Holder& holder) {
    const Instruction& known = out_.code[holder.vector];
    return known.is_leaf() && known.element == window.element;
  };
  if (std::ranges::any_of(holders_[load], is_known)) return;
  Lanes content;
  for (int i = 0; i < width; ++i) {
    const auto found = loads_.find({window.op, window.target, window.element + i});
    if (found != loads_.end()) content[i] = found->second;
  }
  WriteVector(window, content, 0);
}

LoweredCode VectorWriter::Finish() && {
  const std::vector<Instruction>& code = out_.code;
  std::vector<bool> is_read(code.size());
  ScalarIds order;
  for (auto id = static_cast<ScalarId>(code.size()); id-- > 0;) {
    if (code[id].has_result() && !is_read[id]) continue;
    order.push_back(id);
    for (const ScalarId operand : code[id].used()) {
      is_read[operand] = true;
      wanted_at_[operand] = std::min(wanted_at_[operand], wanted_at_[id]);
    }
  }
  std::ranges::sort(order, {}, [&](ScalarId id) { return std::pair(wanted_at_[id], id); });
  return {InOrder(code, order), 0, std::move(out_.tables)};
}

}  // namespace cofactor::fusion::x86
