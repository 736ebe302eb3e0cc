#include "cofactor/ops/fusion/c/rule.h"

#include <bit>

#include "absl/strings/match.h"
#include "cofactor/runtime/graph/registry.h"

namespace cofactor::c {

void Function::For(const Shape& sizes, std::vector<Shape> strides,
                   absl::FunctionRef<void(const Offsets&)> body) {
  if (Product(sizes) == 0) return;
  strides.push_back(StridesOf(sizes));
  Offsets offsets(strides.size());
  const int outer = open_loops_;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) continue;
    const std::string index = absl::StrCat("i", open_loops_++);
    Add("for (ptrdiff_t $0 = 0; $0 < $1; ++$0) {", index, sizes[axis]);
    for (size_t i = 0; i < strides.size(); ++i) {
      const int64_t stride = strides[i][axis];
      if (stride == 0) continue;
      absl::StrAppend(&offsets[i], offsets[i].empty() ? "" : " + ", index,
                      stride == 1 ? "" : absl::StrCat(" * ", stride));
    }
  }
  for (std::string& offset : offsets) {
    if (absl::StrContains(offset, ' ')) offset = absl::StrCat("(", offset, ")");
    if (offset.empty()) offset = "0";
  }
  body(offsets);
  for (; open_loops_ > outer; --open_loops_) Add("}");
}

void Function::For(int64_t count, absl::FunctionRef<void(const std::string&)> body) {
  For({count}, {}, [&](const Offsets& at) { body(at[0]); });
}

void Function::Sum(int64_t count, absl::FunctionRef<void(Term)> loops) {
  constexpr int64_t kTermsInBlock = 32;
  const bool by_pairs = count > kTermsInBlock && kInexactTypes.Has(dtype);
  Add("@T sum = of_real@T(0);");
  if (by_pairs) {
    Add("@T pairs[$0] = {0};\nptrdiff_t terms = 0;",
        std::bit_width(static_cast<uint64_t>(count / kTermsInBlock)));
  }
  loops([&](std::string_view term) {
    Add("sum = add@T(sum, $0);", term);
    if (by_pairs)
      Add("if (++terms % $0 == 0) sum = put_in_pairs@T(pairs, terms / $0, sum);", kTermsInBlock);
  });
  if (by_pairs) Add("sum = add_pairs@T(pairs, $0, sum);", count / kTermsInBlock);
}

std::string Function::NewScratch(DType type, int64_t count) {
  scratch_.push_back({type, count});
  return absl::StrCat("scratch", scratch_.size() - 1);
}

void Rules::Add(std::initializer_list<std::string_view> ops, const Rule& rule) {
  for (const std::string_view op : ops) rules_[Registry::Default().FindOp(op)] = rule;
}

const Rule& Rules::For(const Node& node) const {
  const auto found = rules_.find(node.op);
  return found == rules_.end() ? none_ : found->second;
}

}  // namespace cofactor::c
