// All that `stator serve` knows of the network.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "server/repository/catalog.h"
#include "server/repository/model_control.h"
#include "server/repository/readiness.h"
#include "server/scheduler/scheduler.h"

namespace stator {

struct FrontendOptions {
  std::string host = "127.0.0.1";  // Also that of the metrics, unless they are given their own.
  int grpc_port = 8001;
  int http_port = 8000;
};

// What the frontends put on the network. All of it outlives them.
struct Backend {
  const Catalog& catalog;
  Scheduler& scheduler;
  ModelControl& control;
  Readiness& readiness;
  int cores = 1;  // The CPU budget, which the frontends size their threads by.
};

// HOST:PORT, with an IPv6 address in brackets.
std::string Address(const std::string& host, int port);

// The listeners of every protocol.
class Frontends {
 public:
  // Serves from the moment that it returns.
  static absl::StatusOr<std::unique_ptr<Frontends>> Start(const FrontendOptions& options,
                                                          const Backend& backend);

  // Stops, if that is still to do, without waiting for admitted requests.
  virtual ~Frontends() = default;

  // With the real port. Empty if gRPC is not served.
  virtual std::string grpc_address() const = 0;

  // Tells clients to go away, closes the scheduler, and returns when every admitted request has had
  // its reply sent. Those unfinished after `timeout` are cancelled. By now the server has reported
  // not ready, and the model control no longer blocks.
  virtual void Stop(std::chrono::milliseconds timeout) = 0;
};

}  // namespace stator
