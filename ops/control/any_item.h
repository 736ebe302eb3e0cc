// The condition of a branch or a loop whose items go their own ways.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// Whether any of the bools is true.
Value AnyItem(Value flags);

// The flags, behind any aliases, if `condition` was made by AnyItem; otherwise kNoValue.
ValueId FlagsOfAnyItem(const Graph& graph, ValueId condition);

// The first value in the chain of aliases, such as reshapes, that ends in this one.
ValueId BehindAliases(const Graph& graph, ValueId id);

// The node that makes a value, if it is of this operator.
const Node* MadeBy(const Graph& graph, ValueId id, std::string_view op);

}  // namespace cofactor
