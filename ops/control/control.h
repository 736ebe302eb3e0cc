// Branches and loops. Each body is called while the graph is built, perhaps more than once, and may
// use any value from outside.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

using Branch = std::function<std::vector<Value>()>;

// Only the branch that is taken runs. The two give the same types, in any shapes.
std::vector<Value> If(Value condition, const Branch& then_branch, const Branch& else_branch);

// The body of a loop gives the next carried values, which may change shape, and then any others,
// which are stacked along a new first axis. The loop returns the same list.
using LoopBody =
    std::function<std::vector<Value>(Value iteration, const std::vector<Value>& carried)>;

// `count` is an int64, and iterations count from 0.
std::vector<Value> For(Value count, const std::vector<Value>& initial, const LoopBody& body);

// Runs at most `count` times, and while `condition` holds; either may be empty. Before its other
// results, the body gives the next condition.
std::vector<Value> Loop(Value count, Value condition, const std::vector<Value>& initial,
                        const LoopBody& body);

// Runs once for each position along the first axis of `sequences`, with their `items` there.
using ScanBody = std::function<std::vector<Value>(const std::vector<Value>& carried,
                                                  const std::vector<Value>& items)>;
std::vector<Value> Scan(const std::vector<Value>& initial, const std::vector<Value>& sequences,
                        const ScanBody& body);

}  // namespace cofactor
