// The built-in rules, by family.
#pragma once

#include <map>

#include "cofactor/autograd/rule.h"
#include "cofactor/ops/index/index.h"

namespace cofactor {

using RuleTable = std::map<std::string, GradientRule, std::less<>>;
using Gradients = std::vector<Value>;

void AddControlRules(RuleTable& rules);
void AddCustomGradientRules(RuleTable& rules);
void AddDecompositionRules(RuleTable& rules);
void AddElementwiseRules(RuleTable& rules);
void AddIndexRules(RuleTable& rules);
void AddLinalgRules(RuleTable& rules);
void AddMatMulRules(RuleTable& rules);
void AddNnRules(RuleTable& rules);
void AddReduceRules(RuleTable& rules);
void AddShapeRules(RuleTable& rules);
void AddSignalRules(RuleTable& rules);

// The product of `count` factors that are all 0, from their `sum`, in a form that can be
// differentiated. Of several, the second derivative is not finite, where 0 would be wrong.
Value ProductOfZeros(Value count, Value sum);

// Wraps a rule that needs the ranks of the node's inputs. See ForAnyRank.
GradientRule WithKnownRanks(GradientRule rule);

}  // namespace cofactor
