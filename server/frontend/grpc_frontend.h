#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "server/repository/catalog.h"
#include "server/scheduler/scheduler.h"

namespace stator {

struct GrpcOptions {
  std::string address = "127.0.0.1:0";  // HOST:PORT; port 0 picks a free one.
  int polling_threads = 1;
  // How long a shutdown waits for admitted requests before it cancels them.
  std::chrono::milliseconds drain_timeout{30'000};
};

// The gRPC server: inference, health and reflection. An interface, so that its users need no gRPC
// header. It is ready from the start, so start it once the models are warm.
class GrpcFrontend {
 public:
  // `catalog` and `scheduler` must outlive the frontend.
  static absl::StatusOr<std::unique_ptr<GrpcFrontend>> Start(const GrpcOptions& options,
                                                             const Catalog& catalog,
                                                             Scheduler& scheduler);

  // Reports not ready, closes the scheduler, waits until admitted requests have had their replies,
  // and then closes the connections.
  virtual ~GrpcFrontend() = default;

  virtual int port() const = 0;
};

}  // namespace stator
