#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "proto/health.grpc.pb.h"
#include "server/frontend/grpc_call.h"

namespace stator {

// The standard health service, and the server's readiness. gRPC's built-in one uses the callback
// API, which starts polling threads by the host's core count and lets them nap for 100 ms.
// Thread-safe.
class HealthService {
 public:
  grpc::Service* service() { return &service_; }
  void Listen(CallQueue queue);

  bool serving() const { return serving_; }
  // For good: tells the watchers, and ends their streams.
  void StopServing();

 private:
  class WatchCall;

  grpc::health::v1::HealthCheckResponse StatusOf(const std::string& service) const;

  grpc::health::v1::Health::AsyncService service_;
  std::atomic<bool> serving_ = true;
  std::mutex mutex_;
  std::set<WatchCall*> watchers_;  // Those with no write in flight. Guarded by `mutex_`.
};

}  // namespace stator
