#include "server/frontend/grpc_health.h"

namespace stator {

using grpc::health::v1::Health;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

// The status changes only once, so a stream is one message now and a last one at shutdown.
class HealthService::WatchCall {
 public:
  static void Listen(HealthService& health, CallQueue queue) {
    auto* call = new WatchCall(health, queue);
    call->context_.AsyncNotifyWhenDone(&call->on_done_);
    health.service_.RequestWatch(&call->context_, &call->request_, &call->writer_, queue.events,
                                 queue.events, &call->on_request_);
  }

  void SendLast() {
    writer_.WriteAndFinish(health_.StatusOf(request_.service()), {}, grpc::Status::OK, &on_sent_);
  }

 private:
  WatchCall(HealthService& health, CallQueue queue) : health_(health), queue_(queue) {}

  void OnRequest(bool ok) {
    if (!ok) {
      delete this;  // A call that never started gets no done event.
      return;
    }
    Listen(health_, queue_);
    if (health_.serving()) {
      writer_.Write(health_.StatusOf(request_.service()), &on_first_sent_);
    } else {
      SendLast();
    }
  }

  void OnFirstSent(bool ok) {
    if (!ok || done_) {
      Release();
      return;
    }
    const std::lock_guard lock(health_.mutex_);
    if (health_.serving()) {
      health_.watchers_.insert(this);
    } else {
      SendLast();
    }
  }

  void OnDone() {
    done_ = true;
    {
      const std::lock_guard lock(health_.mutex_);
      // The client has left, so the last message will never be sent.
      if (health_.watchers_.erase(this) != 0) --endings_left_;
    }
    Release();
  }

  void Release() {
    if (--endings_left_ == 0) delete this;
  }

  HealthService& health_;
  CallQueue queue_;
  CallCounter::Ticket live_{*queue_.live_calls};
  grpc::ServerContext context_;
  HealthCheckRequest request_;
  grpc::ServerAsyncWriter<HealthCheckResponse> writer_{&context_};
  bool done_ = false;
  int endings_left_ = 2;  // Of our writing, and of the call.
  Event on_request_ = [this](bool ok) { OnRequest(ok); };
  Event on_first_sent_ = [this](bool ok) { OnFirstSent(ok); };
  Event on_sent_ = [this](bool /*ok*/) { Release(); };
  Event on_done_ = [this](bool /*ok*/) { OnDone(); };
};

void HealthService::Listen(CallQueue queue) {
  UnaryCall<HealthCheckRequest, HealthCheckResponse>::Listen(
      queue, std::bind_front(&Health::AsyncService::RequestCheck, &service_),
      [this](const HealthCheckRequest& request, HealthCheckResponse& response) {
        response = StatusOf(request.service());
        return response.status() == HealthCheckResponse::SERVICE_UNKNOWN
                   ? absl::NotFoundError(Cat("unknown service ", Quoted(request.service())))
                   : absl::OkStatus();
      });
  WatchCall::Listen(*this, queue);
}

void HealthService::StopServing() {
  const std::lock_guard lock(mutex_);
  serving_ = false;
  for (WatchCall* watcher : std::exchange(watchers_, {})) watcher->SendLast();
}

HealthCheckResponse HealthService::StatusOf(const std::string& service) const {
  HealthCheckResponse response;
  if (!service.empty() && service != "inference.GRPCInferenceService") {
    response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  } else {
    response.set_status(serving() ? HealthCheckResponse::SERVING
                                  : HealthCheckResponse::NOT_SERVING);
  }
  return response;
}

}  // namespace stator
