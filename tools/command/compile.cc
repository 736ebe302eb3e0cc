#include "commands.h"
#include "tensors.h"

namespace cofactor::command {

absl::Status Compile(const Arguments& arguments) {
  COFACTOR_ASSIGN_OR_RETURN(Graph graph, LoadOnnx(arguments.model));
  COptions options{.name = arguments.name,
                   .on_failure = arguments.session.on_failure,
                   .fuse = arguments.session.fuse};
  COFACTOR_ASSIGN_OR_RETURN(options.dims, ParseDims(arguments.dims));
  COFACTOR_ASSIGN_OR_RETURN(options.constants, ReadInputs(graph, arguments.inputs));
  return SaveC(std::move(graph), arguments.output, std::move(options));
}

}  // namespace cofactor::command
