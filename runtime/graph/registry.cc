#include "cofactor/runtime/graph/registry.h"

namespace cofactor {

absl::Status Registry::AddOp(OpDef op) {
  const std::string name = op.name;
  if (name.empty() || op.inputs.empty() || (!op.shape_rule && op.control == nullptr)) {
    return Invalid("the operator \"", name, "\" needs a name, an input and a shape rule");
  }
  const std::scoped_lock lock(mutex_);
  if (!ops_.insert(std::pair(name, std::move(op))).second) {
    return Invalid("an operator named \"", name, "\" is already registered");
  }
  return absl::OkStatus();
}

void Registry::AddKernel(std::string_view op, DeviceKind device, TypeSet types,
                         KernelFactory factory) {
  const std::scoped_lock lock(mutex_);
  kernels_[std::string(op)].push_front({device, types, std::move(factory)});
}

void Registry::AddPass(Pass pass) {
  const std::scoped_lock lock(mutex_);
  passes_.push_back(std::move(pass));
}

void Registry::SetFuser(DeviceKind device, Fuser fuser) {
  const std::scoped_lock lock(mutex_);
  fusers_[device] = std::move(fuser);
}

void Registry::MarkBuiltIn() {
  const std::scoped_lock lock(mutex_);
  for (auto& [op, entries] : kernels_) {
    for (KernelEntry& entry : entries) entry.is_built_in = true;
  }
}

void Registry::AddBelow(Registry&& other) {
  const std::scoped_lock lock(mutex_);
  for (auto& [op, entries] : other.kernels_)
    std::ranges::move(entries, std::back_inserter(kernels_[op]));
  fusers_.merge(std::move(other).fusers_);
}

Fuser Registry::fuser(DeviceKind device) const {
  const std::scoped_lock lock(mutex_);
  return fusers_.contains(device) ? fusers_.at(device) : Fuser();
}

const OpDef* Registry::FindOp(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = ops_.find(name);
  return found == ops_.end() ? nullptr : &found->second;
}

const KernelFactory* Registry::FindKernel(const OpDef& op, DeviceKind device, DType type) const {
  const std::scoped_lock lock(mutex_);
  const auto found = kernels_.find(op.name);
  if (found == kernels_.end()) return nullptr;
  for (const KernelEntry& entry : found->second) {
    if (entry.device == device && entry.types.Has(type)) return &entry.factory;
  }
  return nullptr;
}

bool Registry::IsOverridden(const OpDef& op, DeviceKind device, DType type) const {
  const std::scoped_lock lock(mutex_);
  const auto found = kernels_.find(op.name);
  const auto serves = [&](const KernelEntry& e) { return e.device == device && e.types.Has(type); };
  return found != kernels_.end() && std::ranges::count_if(found->second, serves) > 1 &&
         !std::ranges::find_if(found->second, serves)->is_built_in;
}

std::vector<const OpDef*> Registry::ops() const {
  const std::scoped_lock lock(mutex_);
  std::vector<const OpDef*> all;
  all.reserve(ops_.size());
  for (const auto& [name, op] : ops_) all.push_back(&op);
  return all;
}

std::vector<Pass> Registry::passes() const {
  const std::scoped_lock lock(mutex_);
  return passes_;
}

}  // namespace cofactor
