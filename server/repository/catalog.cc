#include "server/repository/catalog.h"

namespace stator {

void Catalog::Publish(const std::string& name, ServedModels versions) {
  const std::lock_guard lock(mutex_);
  const auto entry = models_.try_emplace(name).first;
  // A swap, so that the old versions are let go after the lock is.
  entry->second.swap(versions);
  if (entry->second.empty()) models_.erase(entry);
}

absl::StatusOr<std::shared_ptr<ServedModel>> Catalog::Find(std::string_view name,
                                                           std::string_view version) const {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(name);
  if (found == models_.end()) return absl::NotFoundError(Cat("unknown model ", Quoted(name)));
  const ServedModels& versions = found->second;
  if (version.empty()) return versions.back();
  for (const auto& model : versions) {
    if (model->version() == version) return model;
  }
  std::string served;
  for (const auto& model : versions) served += Cat(served.empty() ? "" : ", ", model->version());
  return absl::NotFoundError(Cat("model ", Quoted(name), " has no version ", Quoted(version),
                                 versions.size() == 1 ? "; version " : "; versions ", served,
                                 versions.size() == 1 ? " is served" : " are served"));
}

ServedModels Catalog::Versions(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(name);
  return found == models_.end() ? ServedModels() : found->second;
}

ServedModels Catalog::All() const {
  ServedModels all;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, versions] : models_) {
    all.insert(all.end(), versions.begin(), versions.end());
  }
  return all;
}

}  // namespace stator
