// What Cofactor refuses to exceed. docs/limits.md has the whole list.
#pragma once

#include <cstddef>

namespace cofactor {

inline constexpr size_t kMaxRank = 64;
// Of subgraphs, and of the calls of a model's functions.
inline constexpr int kMaxNesting = 100;
// The inputs, constants and results of nodes that one graph is built with, its subgraphs included.
inline constexpr size_t kMaxValues = 4'000'000;

// The most bytes that all tensors and workspaces of this process may hold together on any one
// device. An allocation beyond that is a ResourceExhausted error. 0 restores the default, which is
// the memory that the device has. Thread-safe.
void SetMemoryLimit(size_t bytes);

}  // namespace cofactor
