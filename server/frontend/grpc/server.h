#pragma once

#include <memory>

#include "server/frontend/api.h"
#include "server/frontend/listener.h"

namespace stator {

// Inference, health and reflection over gRPC. `api` must outlive the listener.
absl::StatusOr<std::unique_ptr<Listener>> StartGrpcServer(const ListenerOptions& options, Api& api);

}  // namespace stator
