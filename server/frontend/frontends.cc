#include "server/frontend/frontends.h"

#include <algorithm>
#include <utility>

#include "server/frontend/grpc_frontend.h"

namespace stator {
namespace {

class GrpcOnly final : public Frontends {
 public:
  GrpcOnly(const std::string& host, std::unique_ptr<GrpcFrontend> grpc)
      : address_(Address(host, grpc->port())), grpc_(std::move(grpc)) {}

  std::string grpc_address() const override { return address_; }
  void Stop(std::chrono::milliseconds /*timeout*/) override { grpc_.reset(); }

 private:
  std::string address_;
  std::unique_ptr<GrpcFrontend> grpc_;
};

}  // namespace

std::string Address(const std::string& host, int port) {
  const bool is_bare_ipv6 = host.find(':') != std::string::npos && !host.starts_with('[');
  return is_bare_ipv6 ? Cat("[", host, "]:", port) : Cat(host, ":", port);
}

absl::StatusOr<std::unique_ptr<Frontends>> Frontends::Start(const FrontendOptions& options,
                                                            const Backend& backend) {
  // For small models the transport is most of the cost, so it needs threads in proportion.
  const GrpcOptions grpc{.address = Address(options.host, options.grpc_port),
                         .polling_threads = std::clamp(backend.cores / 2, 1, 8)};
  STATOR_ASSIGN_OR_RETURN(auto started,
                          GrpcFrontend::Start(grpc, backend.catalog, backend.scheduler));
  return std::make_unique<GrpcOnly>(options.host, std::move(started));
}

}  // namespace stator
