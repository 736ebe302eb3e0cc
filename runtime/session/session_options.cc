#include "cofactor/runtime/session/session_options.h"

#include <iostream>

namespace cofactor {

void Warn(const WarningHandler& handler, std::string_view message) {
  if (handler) return handler(message);
  std::cerr << "cofactor: warning: " + std::string(message) + "\n";
}

}  // namespace cofactor
