#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "server/scheduler/served_model.h"

namespace stator {

// The models that requests can reach, by name. Thread-safe.
class Catalog {
 public:
  // Takes the place of any model of the same name. Requests that hold that one finish on it.
  void Publish(std::shared_ptr<ServedModel> model);

  // An empty `version` means whichever is served. Both strings may come from a client. Fails with
  // NOT_FOUND.
  absl::StatusOr<std::shared_ptr<ServedModel>> Find(std::string_view name,
                                                    std::string_view version) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<ServedModel>, std::less<>> models_;
};

}  // namespace stator
