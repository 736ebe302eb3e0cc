// What the opaque types of c_api.h are, and what all its functions share.
#pragma once

#include <deque>

#include "cofactor/frontends/c/c_api.h"
#include "cofactor/runtime/session/session.h"

namespace cofactor::c_api {

// The inputs and outputs of a graph, which must outlive them.
class Ports {
 public:
  explicit Ports(const Graph& graph);
  Ports(const Ports&) = delete;
  Ports& operator=(const Ports&) = delete;

  std::vector<cofactor_port> inputs;
  std::vector<cofactor_port> outputs;

 private:
  cofactor_port Describe(const std::string& name, const TensorType& type, bool has_default);

  std::deque<std::pair<Ints, std::vector<const char*>>> dims_;
};

// Null gives an empty list.
const cofactor_port* ListOf(const std::vector<cofactor_port>* ports, size_t* count);

// Refuses a null pointer among `needed`, and lets no exception reach C.
cofactor_status* Call(std::initializer_list<std::pair<const char*, const void*>> needed,
                      absl::FunctionRef<absl::Status()> work) noexcept;

}  // namespace cofactor::c_api

// NOLINTBEGIN(readability-identifier-naming)
struct cofactor_status {
  cofactor_code code;
  std::string message;
};

struct cofactor_model {
  cofactor::Graph graph;
  cofactor::c_api::Ports ports{graph};
};

struct cofactor_session {
  cofactor::Session session;
  cofactor::c_api::Ports ports{session.graph()};
};
// NOLINTEND(readability-identifier-naming)
