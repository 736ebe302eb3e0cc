// The built-in rules, by family.
#pragma once

#include <map>

#include "cofactor/autograd/rule.h"
#include "cofactor/ops/index/index.h"

namespace cofactor {

using RuleTable = std::map<std::string, GradientRule, std::less<>>;
using Gradients = std::vector<Value>;

void AddControlRules(RuleTable& rules);
void AddDecompositionRules(RuleTable& rules);
void AddElementwiseRules(RuleTable& rules);
void AddIndexRules(RuleTable& rules);
void AddLinalgRules(RuleTable& rules);
void AddMatMulRules(RuleTable& rules);
void AddNnRules(RuleTable& rules);
void AddReduceRules(RuleTable& rules);
void AddShapeRules(RuleTable& rules);
void AddSignalRules(RuleTable& rules);

// Wraps a rule that cannot work without the ranks of the node's inputs.
GradientRule WithKnownRanks(GradientRule rule);

}  // namespace cofactor
