#include "server/repository/catalog.h"

namespace stator {

void Catalog::Publish(std::shared_ptr<ServedModel> model) {
  const std::lock_guard lock(mutex_);
  // A swap, so that the old model is freed after the lock is released.
  models_[model->name()].swap(model);
}

absl::StatusOr<std::shared_ptr<ServedModel>> Catalog::Find(std::string_view name,
                                                           std::string_view version) const {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(name);
  if (found == models_.end()) return absl::NotFoundError(Cat("unknown model ", Quoted(name)));
  const std::shared_ptr<ServedModel>& model = found->second;
  if (!version.empty() && version != model->version()) {
    return absl::NotFoundError(Cat("model ", Quoted(name), " has no version ", Quoted(version),
                                   "; version ", model->version(), " is served"));
  }
  return model;
}

}  // namespace stator
