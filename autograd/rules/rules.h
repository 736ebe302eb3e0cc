// The built-in rules, by family.
#pragma once

#include <map>

#include "cofactor/autograd/rule.h"

namespace cofactor {

using RuleTable = std::map<std::string, GradientRule, std::less<>>;
using Gradients = std::vector<Value>;

void AddElementwiseRules(RuleTable& rules);
void AddIndexRules(RuleTable& rules);
void AddLinalgRules(RuleTable& rules);
void AddMatMulRules(RuleTable& rules);
void AddReduceRules(RuleTable& rules);
void AddShapeRules(RuleTable& rules);

// Wraps a rule that cannot work without the ranks of the node's inputs.
GradientRule WithKnownRanks(GradientRule rule);

// The transpose of Gather: zeros that have `size` along `axis`, plus the slices of g at `indices`.
// `size` is a vector of one element.
Value AddAlongAxis(Value g, int axis, Value indices, Value size);

}  // namespace cofactor
