#include "cofactor/ops/fusion/cuda/source.h"

#include <bit>

#include "absl/strings/str_format.h"
#include "absl/strings/substitute.h"

namespace cofactor::fusion {
namespace {

std::string_view SpellType(DType dtype) {
  if (dtype == kBool) return "bool";
  if (dtype == kInt32) return "int";
  return RealTypeOf(dtype) == kFloat32 ? "float" : "double";
}

// $0 to $3 are the operands. NVRTC contracts products and sums by itself, and takes twice as long
// over calls of fma.
std::string_view Formula(ScalarOp op) {
  using enum ScalarOp;
  switch (op) {
    case kAdd: return "$0 + $1";
    case kSub: return "$0 - $1";
    case kMul: return "$0 * $1";
    case kDiv: return "$0 / $1";
    case kMulAdd: return "$0 * $1 + $2";
    case kNegMulAdd: return "$2 - $0 * $1";
    case kNeg: return "-$0";
    case kAbs: return "fabs($0)";
    case kSqrt: return "sqrt($0)";
    case kIfLess: return "$0 < $1 ? $2 : $3";
    case kIfEqual: return "$0 == $1 ? $2 : $3";
    case kCommonBits: return "scalar::CommonBits($0, $1)";
    case kGetExponent: return "scalar::GetExponent($0)";
    default: return "scalar::MulByFloorPow2($0, $1)";
  }
}

std::string Statement(const ScalarProgram& program, ScalarId id) {
  const Instruction& i = program.code[id];
  const auto operand = [&](int position) { return absl::StrCat("v", i.operands[position]); };
  const auto defining = [&](const auto&... parts) {
    return absl::StrCat("  const T v", id, " = ", parts..., ";\n");
  };
  switch (i.op) {
    case ScalarOp::kConstant:
      return defining(
          absl::StrFormat("__longlong_as_double(%#xULL)", std::bit_cast<uint64_t>(i.number)));
    case ScalarOp::kLoad: return defining("in", i.target, "[", i.element, "]");
    case ScalarOp::kCall:
      return defining("functions::", program.functions[i.target], "::Apply(", operand(0),
                      i.used().size() == 2 ? ", " + operand(1) : "", ")");
    case ScalarOp::kStore:
      return absl::StrCat("  out", i.target, "[", i.element, "] = ", operand(0), ";\n");
    case ScalarOp::kCheck: return absl::StrCat("  failed |= ", operand(0), " != 0;\n");
    default:
      return defining(
          absl::Substitute(Formula(i.op), operand(0), operand(1), operand(2), operand(3)));
  }
}

// The parts of the kernel that deal with its ports. Those that fit shared memory pass through it,
// outputs first, since scattered writes cost more than scattered reads.
struct PortText {
  void Add(const Port& port, const std::string& name, bool is_input) {
    constexpr size_t kMaxSharedBytes = 40 << 10;
    const std::string_view type = SpellType(port.dtype);
    const std::string pointer = absl::StrCat(is_input ? "const " : "", type, "* __restrict__ ");
    std::string& parameters = is_input ? input_parameters : output_parameters;
    absl::StrAppend(&parameters, ", ", pointer, "all_", name);
    const size_t bytes = SizeOf(RealTypeOf(port.dtype)) * kItemsPerBlock * (port.size | 1);
    std::string item = absl::StrCat(
        "all_", name, port.uniform ? "" : absl::StrCat(" + (first + own) * ", port.size));
    if (!port.uniform && port.size > 2 && shared_bytes + bytes <= kMaxSharedBytes) {
      shared_bytes += bytes;
      absl::StrAppend(&before, "  __shared__ fusion::StagedItems<", type, ", ", port.size,
                      "> staged_", name, ";\n");
      absl::SubstituteAndAppend(is_input ? &before : &after,
                                "  staged_$0.$1(all_$0 + first * $2, count);\n", name,
                                is_input ? "Load" : "Store", port.size);
      item = absl::StrCat("staged_", name, ".Item(own)");
    }
    absl::StrAppend(&before, "  ", pointer, name, " = ", item, ";\n");
  }

  std::string input_parameters;
  std::string output_parameters;
  std::string before;
  std::string after;
  size_t shared_bytes = 0;
};

}  // namespace

std::string CudaSource(const ScalarProgram& program) {
  PortText ports;
  for (size_t i = 0; i < program.outputs.size(); ++i)
    ports.Add(program.outputs[i], absl::StrCat("out", i), false);
  for (size_t i = 0; i < program.inputs.size(); ++i)
    ports.Add(program.inputs[i], absl::StrCat("in", i), true);
  std::string body;
  for (ScalarId id = 0; id < std::ssize(program.code); ++id) body += Statement(program, id);
  return absl::Substitute(R"(#include "cofactor/ops/fusion/cuda/prelude.h"
using namespace cofactor;
using T = $0;
extern "C" __global__ void __launch_bounds__(32) Fused(Index items, FailureSink failures$1$2) {
  const Index first = Index{blockIdx.x} * 32;
  const int count = items - first < 32 ? items - first : 32;
  const int own = threadIdx.x;
$3  __syncwarp();
  if (own < count) {
  bool failed = false;
$4  if (failed) failures.Report(0, 0);
  }
  __syncwarp();
$5}
)",
                          SpellType(program.dtype), ports.input_parameters, ports.output_parameters,
                          ports.before, body, ports.after);
}

}  // namespace cofactor::fusion
