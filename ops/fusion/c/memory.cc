#include "cofactor/ops/fusion/c/memory.h"

#include <cmath>

#include "absl/strings/substitute.h"
#include "cofactor/ops/fusion/c/routines.h"
#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::c {
namespace {

DType StoredType(DType dtype) { return dtype == kBool ? kUint8 : RealTypeOf(dtype); }

// The first number and the step, if all are whole and evenly spaced.
std::optional<std::pair<int64_t, int64_t>> AsProgression(const Tensor& values) {
  constexpr int64_t kLongestTable = 256;
  if (values.size() <= kLongestTable || kComplexTypes.Has(values.dtype())) return {};
  const absl::StatusOr<Tensor> wide = values.As(kFloat64);
  if (!wide.ok()) return {};
  const std::span<const double> x = wide->values<const double>();
  for (size_t i = 0; i < x.size(); ++i) {
    if (x[i] != std::trunc(x[i]) || std::abs(x[i]) > INT32_MAX / 2 ||
        (x[i] == 0 && std::signbit(x[i])) || (i > 0 && x[i] - x[i - 1] != x[1] - x[0]))
      return {};
  }
  return std::pair(static_cast<int64_t>(x[0]), static_cast<int64_t>(x[1] - x[0]));
}

}  // namespace

ArrayPtr PartOf(const ArrayPtr& whole, const std::string& offset) {
  return std::make_shared<const Array>(
      whole->base, whole->offset.empty() ? offset : whole->offset + " + " + offset, whole,
      whole->is_callers);
}

ArrayPtr Memory::Allocate(DType dtype, int64_t count) {
  ArenaLayout& arena = arenas_.try_emplace(StoredType(dtype), 1).first->second;
  const size_t size = std::max<int64_t>(count * fusion::PartsIn(dtype), 1);
  const size_t offset = arena.Allocate(size);
  return {
      new Array{"memory->" + SuffixOf(StoredType(dtype)), offset == 0 ? "" : absl::StrCat(offset)},
      [=, &arena](const Array* array) {
        arena.Free(offset, size);
        delete array;
      }};
}

ArrayPtr Memory::Constant(const Tensor& values, std::string_view name, Code& code) {
  if (values.size() == 0) return Allocate(values.dtype(), 0);
  if (const auto progression = AsProgression(values)) {
    ArrayPtr array = Allocate(values.dtype(), values.size());
    code.Add(absl::Substitute("for (ptrdiff_t at = 0; at < $0; ++at) $1 = ($2)($3 + at * $4);",
                              values.size(), PartOf(array, "at")->First(), TypeName(values.dtype()),
                              progression->first, progression->second));
    return array;
  }
  std::string& table = tables_[{StoredType(values.dtype()), Literals(values)}];
  if (table.empty()) {
    table = names_.Take(name.empty() ? absl::StrCat("constant_", tables_.size())
                                     : absl::StrCat("constant_", name));
  }
  return std::make_shared<const Array>(table);
}

size_t Memory::workspace_bytes() const {
  size_t bytes = 0;
  for (const auto& [dtype, arena] : arenas_) bytes += arena.size() * SizeOf(dtype);
  return std::max<size_t>((bytes + 7) / 8 * 8, 8);
}

std::string Memory::Definitions(const Code& code) const {
  std::string text;
  for (const size_t width : {8, 4, 2, 1}) {  // so that there is no padding between them
    for (const auto& [dtype, arena] : arenas_) {
      if (SizeOf(dtype) != width) continue;
      absl::StrAppend(&text, "  ", TypeName(dtype), " ", SuffixOf(dtype), "[", arena.size(),
                      "];\n");
    }
  }
  if (!text.empty()) text = absl::StrCat("struct workspace {\n", text, "};\n\n");
  for (const auto& [table, name] : tables_) {
    if (!code.Mentions(name)) continue;
    Code numbers;
    numbers.Add(table.second);
    absl::StrAppend(&text, "static const ", TypeName(table.first), " ", name, "[] = {\n",
                    numbers.text(), "};\n\n");
  }
  return text;
}

}  // namespace cofactor::c
