// A team is the threads that work on one matrix. A template over a team gives each member the lines
// first(), first() + size(), ... and calls Sync() before any member reads what another wrote. A
// member may be several threads in turn: a Crew, which shares the elements of a line in that way.
#if defined(COFACTOR_LANES_TEAM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_TEAM_INL_H_
#undef COFACTOR_LANES_TEAM_INL_H_
#else
#define COFACTOR_LANES_TEAM_INL_H_
#endif

#include "cofactor/ops/lanes/lane-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// The team of one: a GPU thread, or a CPU thread with a matrix in each lane.
struct Solo {
  using Crew = Solo;

  static COFACTOR_PORTABLE constexpr int first() { return 0; }
  static COFACTOR_PORTABLE constexpr int size() { return 1; }
  static COFACTOR_PORTABLE void Sync() {}
  // Of a crew: the greatest of its threads' values, and their sum.
  template <class R>
  static COFACTOR_PORTABLE R Greatest(R own) {
    return own;
  }
  template <class V>
  static COFACTOR_PORTABLE V Sum(V own) {
    return own;
  }
  // Of a team: whether the mask holds in all of its members.
  template <class Mask>
  static COFACTOR_PORTABLE Mask Everyone(Mask mask) {
    return mask;
  }
  // Whether the mask holds in any of the matrices that must run the same instructions.
  template <class Mask>
  static COFACTOR_PORTABLE bool Anywhere(Mask mask) {
    return AnyLane(mask);
  }
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
