#include "server/frontend/grpc_frontend.h"

#include <pthread.h>

#include <thread>
#include <utility>
#include <vector>

#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/frontend/grpc_health.h"
#include "server/frontend/grpc_inference.h"
#include "server/frontend/limits.h"
#include "server/log.h"

namespace stator {
namespace {

// gRPC buffers whole messages before we see them, where the queue's limits cannot reach.
constexpr size_t kTransportMemory = 8 * kMaxMessageBytes;
// Only reflection runs on gRPC's own threads, one for each open stream.
constexpr int kReflectionThreads = 16;
// An idle client may never acknowledge that its connection is closing.
constexpr std::chrono::milliseconds kGoodbyeTimeout(500);

void Poll(grpc::ServerCompletionQueue* events) {
  pthread_setname_np(pthread_self(), "stator-grpc");
  void* tag = nullptr;
  bool ok = false;
  while (events->Next(&tag, &ok)) {
    const Event event = *static_cast<Event*>(tag);  // A copy, as it may delete the call it is in.
    event(ok);
  }
}

class Frontend final : public GrpcFrontend {
 public:
  Frontend(GrpcOptions options, const Catalog& catalog, Scheduler& scheduler)
      : options_(std::move(options)),
        scheduler_(scheduler),
        inference_(catalog, scheduler, health_) {}

  ~Frontend() override {
    if (server_ == nullptr) return;
    Drain();
    for (const auto& queue : queues_) queue->Shutdown();
    for (std::thread& poller : pollers_) poller.join();
  }

  absl::Status Start() {
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(options_.address, grpc::InsecureServerCredentials(), &port_);
    // Otherwise a second server would share the port, and take some of our traffic.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
    builder.SetResourceQuota(
        grpc::ResourceQuota().Resize(kTransportMemory).SetMaxThreads(kReflectionThreads));
    builder.RegisterService(inference_.service());
    builder.RegisterService(health_.service());
    for (int i = 0; i < options_.polling_threads; ++i) {
      queues_.push_back(builder.AddCompletionQueue());
    }
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError(Cat("cannot serve gRPC on ", options_.address,
                                        ": the port is in use, or the address is not available"));
    }
    for (const auto& queue : queues_) {
      inference_.Listen({queue.get(), &live_calls_});
      health_.Listen({queue.get(), &live_calls_});
      pollers_.emplace_back(Poll, queue.get());
    }
    return absl::OkStatus();
  }

  int port() const override { return port_; }

 private:
  void Drain() {
    // In this order, so that no request is admitted once calls are no longer owed a reply.
    scheduler_.Close();
    health_.StopServing();
    if (!inference_.owed_replies().WaitForNone(options_.drain_timeout)) {
      LogWarning(Cat("cancelling the requests that did not finish within ",
                     options_.drain_timeout.count(), " ms"));
    }
    server_->Shutdown(std::chrono::system_clock::now() + kGoodbyeTimeout);
    live_calls_.WaitForNone();
  }

  const GrpcOptions options_;
  Scheduler& scheduler_;
  CallCounter live_calls_;
  HealthService health_;
  InferenceService inference_;
  std::vector<std::unique_ptr<grpc::ServerCompletionQueue>> queues_;
  std::unique_ptr<grpc::Server> server_;
  std::vector<std::thread> pollers_;
  int port_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcFrontend>> GrpcFrontend::Start(const GrpcOptions& options,
                                                                  const Catalog& catalog,
                                                                  Scheduler& scheduler) {
  auto frontend = std::make_unique<Frontend>(options, catalog, scheduler);
  STATOR_RETURN_IF_ERROR(frontend->Start());
  return frontend;
}

}  // namespace stator
