// What a device tells the partitioner, which is the same for all of them.
#pragma once

#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::fusion {

struct RecordedRegion {
  // The real numbers that one item loads and stores, in arguments with more than `free_size`.
  int64_t FusedTraffic(int free_size = 0) const {
    int64_t traffic = 0;
    for (const auto* arguments : {&program.inputs, &program.outputs}) {
      for (const Argument& argument : *arguments)
        traffic += !argument.map.is_uniform() && argument.size > free_size ? argument.size : 0;
    }
    return traffic;
  }
  // Whether it has so little data that the time goes into starting kernels.
  bool is_tiny() const { return items * unfused_traffic <= 1 << 14; }

  ItemProgram program;
  int64_t items;
  int64_t nodes;
  int64_t unfused_traffic;  // the real numbers that its nodes' own kernels would move for one item
  bool is_flat;             // whether each of its nodes is: see NodeWork
};

struct CostModel {
  DeviceKind device;
  // Whether each item has a thread, and not a lane of a vector. Then items can have any ItemMap,
  // work that is large for one of the batch is split finer, and no item holds the whole batch.
  bool items_are_threads;
  size_t max_instructions;  // a region ends once it has more
  // The most instructions for one item of a node that is worth fusing, given the number of items,
  // and whether constant zeros may save most of them.
  int64_t (*max_item_cost)(int64_t items, bool drops_zeros);
  // Whether a region would be faster than its nodes' own kernels.
  bool (*pays)(const RecordedRegion& region);
  // In a loop or a branch that becomes part of a region. With 0, no region has a loop.
  size_t max_loop_instructions;
  // What it costs, in instructions, to hand a value from one region to another. A small batch is
  // one item if that saves more than its lanes would.
  int64_t cost_of_crossing = 0;
  size_t min_nodes = 2;  // in a region without a loop or a branch
};

}  // namespace cofactor::fusion
