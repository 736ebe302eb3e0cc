#include "cofactor/frontends/c/save.h"

#include "cofactor/frontends/files.h"
#include "cofactor/ops/fusion/c/names.h"

namespace cofactor {

absl::Status SaveC(absl::StatusOr<Graph> model, const Path& path, COptions options) {
  if (!HasExtension(path, ".c"))
    return Invalid(path.string(), ": the name of the file must end in .c");
  const Path header = Path(path).replace_extension(".h");
  for (const Path& file : {path, header}) {
    if (std::error_code ignored; std::filesystem::is_directory(file, ignored))
      return Invalid("cannot write ", file.string(), ": it is a folder");
  }
  if (options.name.empty()) options.name = c::AsIdentifier(path.stem().string());
  COFACTOR_ASSIGN_OR_RETURN(const CFiles files, GenerateC(std::move(model), options));
  // The source takes its place only once both are written.
  return ReplaceAtomically(path, [&](const Path& source) {
    COFACTOR_RETURN_IF_ERROR(WriteFile(source, {files.source}));
    return ReplaceAtomically(header,
                             [&](const Path& made) { return WriteFile(made, {files.header}); });
  });
}

}  // namespace cofactor
