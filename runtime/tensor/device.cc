#include "cofactor/runtime/tensor/device.h"

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace cofactor {

absl::StatusOr<Device> Device::Parse(std::string_view text) {
  if (text == "cpu") return Device{};
  Device gpu{DeviceKind::kCuda};
  std::string_view number = text;
  if (text == "cuda" || (absl::ConsumePrefix(&number, "cuda:") &&
                         absl::SimpleAtoi(number, &gpu.index) && gpu.index >= 0)) {
    return gpu;
  }
  return Invalid("unknown device \"", text, "\": use cpu, cuda or cuda:N");
}

std::string Device::ToString() const { return is_cpu() ? "cpu" : absl::StrCat("cuda:", index); }

}  // namespace cofactor
