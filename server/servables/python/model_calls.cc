#include "server/servables/python/model_calls.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <utility>

namespace stator {

Bell::Bell() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!event_.is_open()) throw std::system_error(errno, std::generic_category(), "eventfd");
}

void Bell::Ring() { eventfd_write(event_.get(), 1); }

void Bell::Silence() {
  eventfd_t rings = 0;
  eventfd_read(event_.get(), &rings);
}

// Owns itself from Start() to Reply(), since the child may die meanwhile.
class ModelCalls::Call final : public InnerCall {
 public:
  Call(Packet request, CallOrigin origin, std::shared_ptr<Bell> bell)
      : request_(std::move(request)),
        origin_(std::move(origin)),
        bell_(std::move(bell)),
        number_(request_.head().at("call").get<int64_t>()) {}

  void Start(const Neighbours& neighbours, std::shared_ptr<Call> self) {
    std::vector<Packet::NamedValue> values;
    const absl::Status status = Read(neighbours.catalog, values);
    self_ = std::move(self);
    if (!status.ok()) return Reply(status, nullptr);
    std::vector<InputView> inputs;
    inputs.reserve(values.size());
    for (const auto& [name, value] : values) inputs.push_back(InputViewOf(name, value));
    Submit(neighbours.scheduler, {inputs, output_names_});
  }

  bool has_ended() const { return has_ended_; }

  Datagram Answer() const {
    if (!status_.ok()) return Refusal(status_);
    PacketWriter writer;
    writer.Write(Cat(R"({"call":)", number_, R"(,"outputs":[)"));
    for (size_t i = 0; i < outputs().size(); ++i) {
      const ValueView value = outputs()[i].view();
      if (!IsLeftOut(value)) writer.WriteTensor(output_names_[i], value);
    }
    writer.Write("]}");
    absl::StatusOr<Datagram> answer = std::move(writer).Seal();
    return answer.ok() ? *std::move(answer) : Refusal(answer.status());
  }

 private:
  absl::Status Read(const Catalog& catalog, std::vector<Packet::NamedValue>& values) {
    const nlohmann::json& head = request_.head();
    callers = origin_.callers;
    stop.deadline_nanos = origin_.deadline_nanos;
    traceparent = origin_.traceparent;
    request_id = Packet::Text(head.at("id"));
    model_parameters = Packet::Text(head.at("parameters"));
    timeout_micros = head.at("timeout").get<uint64_t>();
    STATOR_RETURN_IF_ERROR(
        Route(catalog, {Packet::Text(head.at("model")), Packet::Text(head.at("version"))}));
    for (const nlohmann::json& entry : head.at("inputs")) {
      STATOR_ASSIGN_OR_RETURN(values.emplace_back(), request_.TensorAt(entry));
    }
    for (const nlohmann::json& name : head.at("outputs")) {
      output_names_.emplace_back(Packet::Text(name));
    }
    if (!output_names_.empty()) return absl::OkStatus();
    for (const TensorSpec& spec : model().signature().outputs)
      output_names_.emplace_back(spec.name);
    return absl::OkStatus();
  }

  void Reply(const absl::Status& status, const RunReport* /*report*/) override {
    const std::shared_ptr<Call> self = std::move(self_);
    status_ = status;
    has_ended_ = true;
    bell_->Ring();
  }

  Datagram Refusal(const absl::Status& status) const {
    const auto error = nlohmann::json::array({status.raw_code(), std::string(status.message())});
    return SmallPacket({{"call", number_}, {"error", error}});
  }

  const Packet request_;
  const CallOrigin origin_;
  const std::shared_ptr<Bell> bell_;
  const int64_t number_;
  std::vector<std::string_view> output_names_;
  std::shared_ptr<Call> self_;
  absl::Status status_;
  std::atomic<bool> has_ended_ = false;
};

void ModelCalls::Start(Packet request, const CallOrigin& origin) {
  const auto call = std::make_shared<Call>(std::move(request), origin, bell_);
  call->Start(neighbours_, call);
  unanswered_.push_back(call);
}

void ModelCalls::SendAnswers(ChildProcess& child) {
  std::erase_if(unanswered_, [&](const std::shared_ptr<Call>& call) {
    if (!call->has_ended()) return false;
    child.Send(call->Answer());
    return true;
  });
}

void ModelCalls::CancelAll() {
  for (const std::shared_ptr<Call>& call : unanswered_) neighbours_.scheduler.Cancel(*call);
}

}  // namespace stator
