#include "server/frontend/grpc_inference.h"

#include <atomic>
#include <chrono>
#include <memory>
#include <new>
#include <optional>

#include "grpcpp/support/proto_buffer_reader.h"
#include "server/frontend/field_count.h"
#include "server/frontend/limits.h"
#include "server/frontend/request_decoder.h"
#include "server/frontend/responses.h"

namespace stator {
namespace {

using inference::ModelInferRequest;
using inference::ModelInferResponse;

// Consumes `bytes`.
absl::Status Parse(grpc::ByteBuffer& bytes, ModelInferRequest& request) {
  // A field takes at least two bytes, so a smaller message cannot have too many.
  if (bytes.Length() > 2 * kMaxMessageFields) {
    grpc::ProtoBufferReader reader(&bytes);
    STATOR_RETURN_IF_ERROR(
        CheckFieldCount(reader, *ModelInferRequest::descriptor(), kMaxMessageFields));
  }
  if (!grpc::SerializationTraits<ModelInferRequest>::Deserialize(&bytes, &request).ok()) {
    return Invalid("the message is not a valid ModelInferRequest");
  }
  return absl::OkStatus();
}

// Moves the call's deadline from the wall clock to ours.
void SetDeadline(const grpc::ServerContext& context, Call& call) {
  // Any later one, which includes gRPC's "none", could overflow a count of nanoseconds.
  constexpr std::chrono::years kHorizon(1);
  const auto left = context.deadline() - std::chrono::system_clock::now();
  if (left < kHorizon) {
    call.stop.deadline_nanos = call.received_nanos + std::chrono::nanoseconds(left).count();
  }
}

}  // namespace

// Deliver() and Reply() run on whichever thread ends the request; the rest on the polling thread.
class InferenceService::InferCall final : public Call {
 public:
  static void Listen(InferenceService& owner, CallQueue queue) {
    auto* call = new InferCall(owner, queue);
    call->context_.AsyncNotifyWhenDone(&call->on_done_);
    owner.service_.RequestModelInfer(&call->context_, &call->bytes_, &call->responder_,
                                     queue.events, queue.events, &call->on_request_);
  }

 private:
  InferCall(InferenceService& owner, CallQueue queue) : owner_(owner), queue_(queue) {}

  void OnRequest(bool ok) {
    if (!ok) {
      delete this;  // A call that never started gets no done event.
      return;
    }
    received_nanos = NowNanos();
    SetDeadline(context_, *this);
    // Taken before readiness is read, so that a shutdown cannot slip in between and miss the call.
    owed_.emplace(owner_.owed_replies_);
    if (!owner_.health_.serving()) owed_.reset();
    if (const absl::StatusOr<RequestView> view = Decode(); view.ok()) {
      owner_.scheduler_.Submit(model_, *view, *this);
    } else {
      (model_ ? Ending::NeverRun(*model_->metrics()) : Ending::Unrouted())
          .Finish(*this, view.status());
    }
    Listen(owner_, queue_);
  }

  absl::StatusOr<RequestView> Decode() try {
    const size_t message_bytes = bytes_.Length();
    STATOR_RETURN_IF_ERROR(Parse(bytes_, request_));
    STATOR_ASSIGN_OR_RETURN(model_,
                            owner_.catalog_.Find(request_.model_name(), request_.model_version()));
    STATOR_ASSIGN_OR_RETURN(RequestView view, decoder_.Decode(request_));
    view.message_bytes = message_bytes;
    return view;
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("the server is out of memory");
  }

  absl::Status Deliver(std::span<const ValueView> outputs, std::span<const int> wanted) override {
    response_.set_model_name(model_->name());
    response_.set_model_version(model_->version());
    response_.set_id(request_.id());
    return EncodeOutputs(model_->module().signature(), outputs, wanted, response_);
  }

  void Reply(const absl::Status& status, const RunReport* report) override {
    replied_ = true;
    grpc::Status result = ToGrpc(status);
    grpc::ByteBuffer reply;
    if (report != nullptr) {
      if (decoder_.wants_profile()) EncodeProfile(*report, response_);
      bool owned = false;
      result = grpc::SerializationTraits<ModelInferResponse>::Serialize(response_, &reply, &owned);
    }
    // The polling thread may delete the call as soon as this has begun.
    responder_.Finish(reply, result, &on_sent_);
  }

  void OnDone() {
    if (!replied_ && context_.IsCancelled()) owner_.scheduler_.Cancel(*this);
    Release();
  }

  void Release() {
    if (--endings_left_ == 0) delete this;
  }

  InferenceService& owner_;
  CallQueue queue_;
  CallCounter::Ticket live_{*queue_.live_calls};
  std::optional<CallCounter::Ticket> owed_;
  grpc::ServerContext context_;
  grpc::ByteBuffer bytes_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> responder_{&context_};
  ModelInferRequest request_;
  ModelInferResponse response_;
  RequestDecoder decoder_;
  std::shared_ptr<ServedModel> model_;
  std::atomic<bool> replied_ = false;
  int endings_left_ = 2;  // Of the reply, and of the call; a cancelled call ends first.
  Event on_request_ = [this](bool ok) { OnRequest(ok); };
  Event on_sent_ = [this](bool /*ok*/) { Release(); };
  Event on_done_ = [this](bool /*ok*/) { OnDone(); };
};

void InferenceService::Listen(CallQueue queue) {
  UnaryCall<inference::ServerLiveRequest, inference::ServerLiveResponse>::Listen(
      queue, std::bind_front(&Service::RequestServerLive, &service_),
      [](const auto& /*request*/, auto& response) {
        response.set_live(true);
        return absl::OkStatus();
      });
  UnaryCall<inference::ServerReadyRequest, inference::ServerReadyResponse>::Listen(
      queue, std::bind_front(&Service::RequestServerReady, &service_),
      [this](const auto& /*request*/, auto& response) {
        response.set_ready(health_.serving());
        return absl::OkStatus();
      });
  UnaryCall<inference::ModelReadyRequest, inference::ModelReadyResponse>::Listen(
      queue, std::bind_front(&Service::RequestModelReady, &service_),
      [this](const auto& request, auto& response) {
        response.set_ready(health_.serving() &&
                           catalog_.Find(request.name(), request.version()).ok());
        return absl::OkStatus();
      });
  UnaryCall<inference::ServerMetadataRequest, inference::ServerMetadataResponse>::Listen(
      queue, std::bind_front(&Service::RequestServerMetadata, &service_),
      [](const auto& /*request*/, auto& response) {
        DescribeServer(response);
        return absl::OkStatus();
      });
  UnaryCall<inference::ModelMetadataRequest, inference::ModelMetadataResponse>::Listen(
      queue, std::bind_front(&Service::RequestModelMetadata, &service_),
      [this](const auto& request, auto& response) {
        const auto model = catalog_.Find(request.name(), request.version());
        if (model.ok()) DescribeModel(**model, response);
        return model.status();
      });
  // A call that finds no listener takes a slower path through gRPC, and calls come in bursts.
  constexpr int kInferListeners = 32;
  for (int i = 0; i < kInferListeners; ++i) InferCall::Listen(*this, queue);
}

}  // namespace stator
