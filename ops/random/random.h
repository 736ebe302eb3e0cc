// Random numbers. Each node draws anew in each run, each iteration of a loop and each item of a
// Vmap. A node with a `seed` draws the same in every session; see SessionOptions::seed for others.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// Uniform in [0, 1), and standard normal. `shape` is an int64 vector, and `dtype` a real float.
Value RandomUniform(Value shape, DType dtype, std::optional<double> seed = {});
Value RandomNormal(Value shape, DType dtype, std::optional<double> seed = {});

// The graph as a session runs it: its random numbers are a function of one more input, the key of
// RunOptions::random_key. With that key, its gradient sees the numbers of a run that is past.
absl::StatusOr<Graph> WithRandomKey(Graph graph);

// The graph in which branches and loops draw from a key that is drawn before them. So a derivative
// can run them again, and meets the same numbers. A session draws the same from either graph.
absl::StatusOr<Graph> WithRepeatableControlFlow(Graph graph);

}  // namespace cofactor
