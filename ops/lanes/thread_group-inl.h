// Lets one template serve a single thread, and a group of GPU threads that share one matrix. Each
// member of a group takes the lines first(), first() + size(), ... of the matrix, and calls Sync()
// before it reads what another member wrote. A member is itself a Subgroup: one thread, or several
// that share the elements of each line in the same way.
#if defined(COFACTOR_LANES_THREAD_GROUP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_THREAD_GROUP_INL_H_
#undef COFACTOR_LANES_THREAD_GROUP_INL_H_
#else
#define COFACTOR_LANES_THREAD_GROUP_INL_H_
#endif

#include "cofactor/ops/lanes/lane-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// The group of one: a GPU thread, or a CPU thread with a matrix in each lane.
struct Solo {
  using Subgroup = Solo;

  static COFACTOR_PORTABLE constexpr int first() { return 0; }
  static COFACTOR_PORTABLE constexpr int size() { return 1; }
  static COFACTOR_PORTABLE void Sync() {}
  // Of a subgroup: the greatest of its threads' values, and their sum.
  template <class R>
  static COFACTOR_PORTABLE R Greatest(R own) {
    return own;
  }
  template <class V>
  static COFACTOR_PORTABLE V Sum(V own) {
    return own;
  }
  // Of a group: whether the mask holds in all of its members.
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
