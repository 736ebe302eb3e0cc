#include "cofactor/ops/fusion/c/routines.h"

#include "absl/base/no_destructor.h"
#include "absl/strings/str_split.h"
#include "cofactor/ops/fusion/c/code.h"
#include "cofactor/ops/fusion/c/names.h"

namespace cofactor::c {
namespace {

struct Routine {
  TypeSet types;
  std::string text;
};

using RoutinesByName = std::multimap<std::string, Routine, std::less<>>;

// The identifier that ends at a position.
std::string_view NameBefore(std::string_view text, size_t end) {
  size_t begin = end;
  while (begin > 0 && IsOfIdentifier(text[begin - 1])) --begin;
  return text.substr(begin, end - begin);
}

TypeSet TypesNamed(std::string_view words) {
  const std::map<std::string_view, TypeSet> kinds = {
      {"any", kAllTypes},
      {"float", kFloatTypes},
      {"float32", kFloat32},
      {"float64", kFloat64},
      {"complex", kComplexTypes},
      {"signed", kIndexTypes | kInt8 | kInt16},
      {"unsigned", kUint8 | kUint16 | kUint32 | kUint64},
      {"bool", kBool}};
  TypeSet types;
  for (const std::string_view word : absl::StrSplit(words, ' ')) types = types | kinds.at(word);
  return types;
}

RoutinesByName ReadRoutines() {
  RoutinesByName routines;
  for (const std::string_view file : RoutineFiles()) {
    Routine next;
    for (const std::string_view line : absl::StrSplit(file, '\n', absl::SkipEmpty())) {
      if (line.starts_with("@ ")) {
        next = {TypesNamed(line.substr(2))};
        continue;
      }
      absl::StrAppend(&next.text, line, "\n");
      if (line.starts_with(' ') || !(line.ends_with('}') || line.ends_with(';'))) continue;
      const size_t end = std::min(next.text.find("@T("), next.text.find("@T;"));
      routines.emplace(NameBefore(next.text, end), next);
      next.text.clear();
    }
  }
  return routines;
}

}  // namespace

std::string SuffixOf(DType dtype) {
  return dtype == kBool ? "bool" : absl::StrCat(NameOf(dtype).substr(0, 1), 8 * SizeOf(dtype));
}

std::string Routines::Expand(std::string_view text, DType dtype) {
  std::string expanded;
  for (size_t mark = 0; (mark = text.find('@')) != std::string_view::npos;) {
    DType own = text[mark + 1] == 'T' ? dtype : RealTypeOf(dtype);
    if (text[mark + 1] == 'U') own = SizeOf(own) == 8 ? kUint64 : kUint32;
    const std::string_view name = NameBefore(text, mark);
    expanded += text.substr(0, mark - name.size());
    if (!name.empty() || kComplexTypes.Has(own)) {
      expanded += Use(name.empty() ? "number" : name, own);
    } else {
      expanded += TypeName(own);
    }
    text.remove_prefix(mark + 2);
  }
  return expanded.append(text);
}

std::string Routines::Use(std::string_view routine, DType dtype) {
  static const absl::NoDestructor<RoutinesByName> all(ReadRoutines());
  const auto [begin, end] = all->equal_range(routine);
  const auto found = std::find_if(begin, end, [&](auto& x) { return x.second.types.Has(dtype); });
  if (found == end) return absl::StrCat(routine, dtype == kFloat32 ? "f" : "");
  std::string name = absl::StrCat(routine, "_", SuffixOf(dtype));
  if (defined_.insert(name).second) {
    const std::string definition = Expand(found->second.text, dtype);
    absl::StrAppend(&definitions_, definition, "\n");
  }
  return name;
}

}  // namespace cofactor::c
