#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "server/scheduler/served_model.h"

namespace stator {

using ServedModels = std::vector<std::shared_ptr<ServedModel>>;

// The models that requests can reach, by name and version. Thread-safe. The strings of a look-up
// may come from a client.
class Catalog {
 public:
  // Takes the place of all versions of `name` in one step; none removes the model. `versions` are
  // in ascending order. Requests that hold an earlier one finish on it.
  void Publish(const std::string& name, ServedModels versions);
  // The same, for a model's only version.
  void Publish(const std::shared_ptr<ServedModel>& model) { Publish(model->name(), {model}); }

  // An empty `version` means the highest. Fails with NOT_FOUND.
  absl::StatusOr<std::shared_ptr<ServedModel>> Find(std::string_view name,
                                                    std::string_view version) const;
  // In ascending order; none for an unknown model.
  ServedModels Versions(std::string_view name) const;
  // In order of name, then of version.
  ServedModels All() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, ServedModels, std::less<>> models_;
};

}  // namespace stator
