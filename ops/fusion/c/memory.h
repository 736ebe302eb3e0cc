// Where generated C keeps its values: in the caller's arrays, in tables and in the workspace.
#pragma once

#include "cofactor/ops/fusion/c/code.h"
#include "cofactor/ops/fusion/c/names.h"
#include "cofactor/runtime/session/arena_layout.h"

namespace cofactor::c {

// Some real numbers in a row. Those of the workspace are free again once nothing holds the array.
struct Array {
  std::string Pointer() const { return offset.empty() ? base : base + " + " + offset; }
  std::string First() const { return base + "[" + (offset.empty() ? "0" : offset) + "]"; }

  std::string base;
  std::string offset = {};
  std::shared_ptr<const Array> whole = {};  // of which this is a part
  bool is_callers = false;                  // and so may be an output as well
};

using ArrayPtr = std::shared_ptr<const Array>;

// From `offset` real numbers on.
ArrayPtr PartOf(const ArrayPtr& whole, const std::string& offset);

// The workspace is a struct with an array for each type. So no memory ever changes its type, which
// a compiler may take for granted.
class Memory {
 public:
  explicit Memory(Names& names) : names_(names) {}

  // This object must outlive the array.
  ArrayPtr Allocate(DType dtype, int64_t count);
  // A table, or for a long run of evenly spaced whole numbers, a loop that `code` gets.
  ArrayPtr Constant(const Tensor& values, std::string_view name, Code& code);

  size_t workspace_bytes() const;
  // The struct, and the tables that `code` reads.
  std::string Definitions(const Code& code) const;

 private:
  Names& names_;
  std::map<DType, ArenaLayout> arenas_;                          // in elements
  std::map<std::pair<DType, std::string>, std::string> tables_;  // the name of each type and text
};

}  // namespace cofactor::c
