// The runs that a version must get through before it goes live.
#pragma once

#include <filesystem>
#include <span>

#include "proto/model_config.pb.h"
#include "server/scheduler/served_model.h"

namespace stator {

// Runs each .npz, whose keys are "in:NAME" and "out:NAME", and fails unless it is reproduced. The
// shapes are the module's. Leaves every executor warm.
absl::Status CheckSamples(std::span<const std::filesystem::path> files, ServedModel& model);

// Runs the request of a `model_warmup` entry on every executor. `folder` is the model's.
absl::Status RunWarmup(const inference::ModelWarmup& warmup, const std::filesystem::path& folder,
                       ServedModel& model);

}  // namespace stator
