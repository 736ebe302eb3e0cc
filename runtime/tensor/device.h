#pragma once

#include <string>
#include <string_view>

#include "cofactor/runtime/status.h"

namespace cofactor {

// No Device has the last kind. It is for the rules that choose what a node is lowered to.
enum class DeviceKind { kCpu, kCuda, kGeneratedC };

struct Device {
  // Reads "cpu", "cuda" or "cuda:N".
  static absl::StatusOr<Device> Parse(std::string_view text);

  bool is_cpu() const { return kind == DeviceKind::kCpu; }
  std::string ToString() const;
  bool operator==(const Device&) const = default;

  DeviceKind kind = DeviceKind::kCpu;
  int index = 0;
};

}  // namespace cofactor
