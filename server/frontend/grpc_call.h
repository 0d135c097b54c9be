// The parts that every RPC on a completion queue is made of. Each call is an object that deletes
// itself after its last event. One thread polls each queue, so a call's events never overlap.
#pragma once

#include <functional>
#include <string>
#include <utility>

#include "grpcpp/completion_queue.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/async_unary_call.h"
#include "runtime/core/status.h"
#include "server/frontend/call_counter.h"

namespace stator {

// Every tag on a queue points to one of these.
using Event = std::function<void(bool ok)>;

// Must outlive its calls.
struct CallQueue {
  grpc::ServerCompletionQueue* events;
  CallCounter* live_calls;  // The queue may be shut down only once no call can post to it.
};

// The two libraries number their codes alike.
inline grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

// An RPC that is answered at once on the polling thread, and so never waits behind inference.
template <class Request, class Response>
class UnaryCall {
 public:
  using Responder = grpc::ServerAsyncResponseWriter<Response>;
  using Accept = std::function<void(grpc::ServerContext*, Request*, Responder*,
                                    grpc::CompletionQueue*, grpc::ServerCompletionQueue*, void*)>;
  using Handler = std::function<absl::Status(const Request&, Response&)>;

  // Answers calls one after another until the server shuts down. `accept` is the service's
  // generated Request method.
  static void Listen(CallQueue queue, Accept accept, Handler handler) {
    auto* call = new UnaryCall(queue, std::move(accept), std::move(handler));
    call->accept_(&call->context_, &call->request_, &call->responder_, queue.events, queue.events,
                  &call->on_request_);
  }

 private:
  UnaryCall(CallQueue queue, Accept accept, Handler handler)
      : queue_(queue), accept_(std::move(accept)), handler_(std::move(handler)) {}

  void OnRequest(bool ok) {
    if (!ok) {
      delete this;
      return;
    }
    Listen(queue_, accept_, handler_);
    Response response;
    const absl::Status status = handler_(request_, response);
    responder_.Finish(response, ToGrpc(status), &on_sent_);
  }

  CallQueue queue_;
  CallCounter::Ticket live_{*queue_.live_calls};
  Accept accept_;
  Handler handler_;
  grpc::ServerContext context_;
  Request request_;
  Responder responder_{&context_};
  Event on_request_ = [this](bool ok) { OnRequest(ok); };
  Event on_sent_ = [this](bool /*ok*/) { delete this; };
};

}  // namespace stator
