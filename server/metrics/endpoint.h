#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/core/status.h"
#include "server/metrics/collector.h"

namespace prometheus {
class Exposer;
}

namespace stator {

// Serves /metrics over HTTP for as long as it lives, on threads of its own, so that a scrape never
// waits behind requests.
class MetricsEndpoint {
 public:
  using Collectors = std::vector<std::shared_ptr<prometheus::Collectable>>;

  // `address` is HOST:PORT; port 0 picks a free one.
  static absl::StatusOr<std::unique_ptr<MetricsEndpoint>> Start(const std::string& address,
                                                                Collectors collectors);
  ~MetricsEndpoint();

  int port() const;

 private:
  MetricsEndpoint(const std::string& address, Collectors collectors);

  Collectors collectors_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace stator
