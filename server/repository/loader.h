#pragma once

#include <memory>
#include <span>
#include <vector>

#include "server/repository/scan.h"
#include "server/scheduler/served_model.h"

namespace stator {

// Loads and warms every model on the calling thread, and logs each. If any fails, the one error
// lists the causes of all that did.
absl::StatusOr<std::vector<std::shared_ptr<ServedModel>>> LoadModels(
    std::span<const ModelSource> sources, const ServingOptions& options);

}  // namespace stator
