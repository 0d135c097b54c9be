#include "server/metrics/endpoint.h"

#include <exception>
#include <utility>
#include <vector>

#include "prometheus/exposer.h"

namespace stator {

absl::StatusOr<std::unique_ptr<MetricsEndpoint>> MetricsEndpoint::Start(const std::string& address,
                                                                        Collectors collectors) {
  try {
    return std::unique_ptr<MetricsEndpoint>(new MetricsEndpoint(address, std::move(collectors)));
  } catch (const std::exception&) {
    // The HTTP library's own text only guesses at the cause.
    return absl::UnavailableError(Cat("cannot serve metrics on ", address,
                                      ": the port is in use, or the address is not available"));
  }
}

MetricsEndpoint::MetricsEndpoint(const std::string& address, Collectors collectors)
    : collectors_(std::move(collectors)),
      // A silent connection holds a thread until it times out.
      exposer_(std::make_unique<prometheus::Exposer>(std::vector<std::string>{
          "listening_ports", address, "num_threads", "4", "request_timeout_ms", "5000"})) {
  for (const auto& collector : collectors_) exposer_->RegisterCollectable(collector);
}

MetricsEndpoint::~MetricsEndpoint() = default;

int MetricsEndpoint::port() const { return exposer_->GetListeningPorts().front(); }

}  // namespace stator
