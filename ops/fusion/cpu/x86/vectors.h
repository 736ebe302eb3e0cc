// Writes code for one item in which some values are vectors of its numbers. It knows where each
// number is, and so how to get any of them into given lanes.
#pragma once

#include "cofactor/ops/fusion/cpu/x86/lower.h"

namespace cofactor::fusion::x86 {

// For each lane, an instruction of the scalar code, or −1 if any number will do there.
struct Lanes : std::array<ScalarId, kMaxLanesInPack> {
  Lanes() { fill(-1); }
};

class VectorWriter {
 public:
  struct Holder {
    ScalarId vector;
    int lane;
  };
  // A state to go back to.
  struct Mark {
    size_t instructions;
    size_t tables;
    size_t held;
    int cost;
  };

  VectorWriter(const ItemProgram& program, const std::vector<Instruction>& scalars);

  // Each comes after those that it reads.
  void WriteScalar(ScalarId id);
  void WritePack(const Lanes& members);

  // The vectors that have this number.
  std::span<const Holder> HoldersOf(ScalarId id) const { return holders_[id]; }

  // The instructions of the machine that only move numbers between lanes, so far.
  int cost() const { return cost_; }
  Mark mark() const { return {out_.code.size(), out_.tables.size(), held_.size(), cost_}; }
  void UndoPacks(const Mark& mark);

  // Drops what nothing reads, and goes back to the order of the scalar code as far as it can.
  LoweredCode Finish() &&;

  const int width;

 private:
  ScalarId Write(const Instruction& instruction, int cost);
  ScalarId WriteVector(Instruction instruction, const Lanes& content, int cost);
  void ForgetHoldersAfter(size_t count);
  ScalarId Gather(Lanes wanted);
  ScalarId GatherSome(const Lanes& wanted);
  ScalarId Table(const Lanes& wanted);
  void LoadAround(ScalarId load, int lane);

  const ItemProgram& program_;
  const std::vector<Instruction>& scalars_;
  std::map<std::tuple<ScalarOp, int, int>, ScalarId> loads_;  // by their places
  LoweredCode out_;
  // For each instruction that has been written.
  std::vector<Lanes> content_;
  ScalarIds wanted_at_;  // a position in the scalar code
  // For each scalar instruction.
  ScalarIds as_scalar_;
  std::vector<absl::InlinedVector<Holder, 2>> holders_;

  ScalarIds held_;                   // the number of each Holder, as they were made
  std::vector<size_t> held_before_;  // each open loop
  ScalarId position_ = 0;
  int cost_ = 0;
};

}  // namespace cofactor::fusion::x86
