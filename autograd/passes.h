// Reverse mode, forward mode and Jacobians as they build on one another. In these lists an empty
// Value is a derivative that is zero by the structure of the graph, and that no infinity can spoil.
#pragma once

#include "cofactor/autograd/gradient.h"

namespace cofactor {

using Values = std::vector<Value>;

// Fails the builder unless all values are its own and can have a derivative. Returns whether it is
// still without a mistake.
bool CheckDifferentiable(GraphBuilder& builder, std::initializer_list<const Values*> lists);

// Vjp through the nodes from `first_node` on.
Values PullBack(const Values& outputs, const Values& cotangents, const Values& wrt,
                size_t first_node);

// Jvp. Only the tangents may be empty.
Values PushForward(const Values& outputs, const Values& wrt, const Values& tangents);

// For each of `ys`, its Jacobian by each of `xs`. It takes the items to be independent.
std::vector<Values> Jacobians(const Values& ys, const Values& xs, int batch_dims,
                              JacobianMode mode);

// Fails the builder unless each of the first `batch_dims` axes of each y depends on that of the xs
// position by position.
void CheckItemsAreIndependent(const Values& ys, const Values& xs, int batch_dims);

// The first node that can read any of these values.
size_t FirstReader(const Values& values);

// Numbers from 1 to 3 in the shape and type of x, with no pattern that a model is likely to share.
Value ArbitraryLike(Value x);

// x, which has the shape of `like`, with the sizes and names that are known only of that.
Value WithSizesOf(Value x, Value like);

// Why a derivative cannot run a branch or a loop again; empty if it can.
std::string_view WhyNotRepeatable(const Node& control);

}  // namespace cofactor
