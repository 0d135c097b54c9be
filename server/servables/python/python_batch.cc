#include "server/servables/python/python_batch.h"

#include <algorithm>

namespace stator {
namespace {

absl::Status ErrorOf(const nlohmann::json& error) {
  const auto code = static_cast<absl::StatusCode>(error.at(0).get<int>());
  return {code == absl::StatusCode::kOk ? absl::StatusCode::kInternal : code,
          Packet::Text(error.at(1))};
}

// As [id, parameters, timeout, inputs, outputs].
void WriteRequest(const Job& job, const Signature& signature, PacketWriter& writer) {
  writer.NextElement();
  writer.Write("[");
  writer.WriteString(job.call->request_id);
  writer.Write(",");
  writer.WriteString(job.call->model_parameters);
  writer.Write(",");
  writer.WriteNumber(job.call->timeout_micros);
  writer.Write(",[");
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const ValueView& input = job.request.inputs()[i];
    if (!IsLeftOut(input)) writer.WriteTensor(signature.inputs[i].name, input);
  }
  writer.Write("],[");
  for (const int index : job.request.outputs()) {
    writer.NextElement();
    writer.WriteString(signature.outputs[index].name);
  }
  writer.Write("]]");
}

}  // namespace

absl::StatusOr<Datagram> PythonBatch::Command() {
  started_nanos_ = NowNanos();
  PacketWriter writer;
  writer.Write(R"({"execute":[)");
  for (const Job& job : jobs_) WriteRequest(job, model_.facts().signature, writer);
  writer.Write("]}");
  absl::StatusOr<Datagram> datagram = std::move(writer).Seal();
  sent_nanos_ = NowNanos();
  return datagram;
}

CallOrigin PythonBatch::Origin() const {
  const InferenceCall& first = *jobs_.front().call;
  CallOrigin origin{CallersBelow(first, model_), 0, std::string(first.traceparent)};
  for (const Job& job : jobs_) {
    origin.deadline_nanos = std::max(origin.deadline_nanos, job.call->stop.deadline_nanos);
  }
  return origin;
}

bool PythonBatch::IsCancelled(size_t request) const {
  return request >= jobs_.size() || !jobs_[request].call->stop.Check(NowNanos()).ok();
}

void PythonBatch::Finish(const Packet& answer) {
  std::vector<std::vector<ValueView>> outputs(jobs_.size());
  std::vector<Handoff::Answer> answers;
  answers.reserve(jobs_.size());
  for (size_t i = 0; i < jobs_.size(); ++i) answers.push_back(ReadAnswer(answer, i, outputs[i]));
  Conclude(answers);
}

// As in Triton, an output goes out with the type and shape that the model gave it.
Handoff::Answer PythonBatch::ReadAnswer(const Packet& packet, size_t request,
                                        std::vector<ValueView>& outputs) const try {
  const nlohmann::json& head = packet.head();
  if (head.contains("failure")) return absl::InternalError(Packet::Text(head.at("failure")));
  const nlohmann::json& response = head.at("responses").at(request);
  if (response.is_object()) return MarkReturned(ErrorOf(response.at("error")));
  const std::vector<TensorSpec>& specs = model_.facts().signature.outputs;
  outputs.resize(specs.size());
  for (const nlohmann::json& entry : response) {
    const absl::StatusOr<Packet::NamedValue> tensor = packet.TensorAt(entry);
    if (!tensor.ok()) return absl::InternalError(tensor.status().message());
    const auto spec = std::ranges::find(specs, tensor->name, &TensorSpec::name);
    if (spec != specs.end()) outputs[spec - specs.begin()] = tensor->value;
  }
  return std::span<const ValueView>(outputs);
} catch (const nlohmann::json::exception& error) {
  return absl::InternalError(Cat("its process cannot be understood: ", error.what()));
}

void PythonBatch::Fail(const absl::Status& error) {
  Conclude(std::vector<Handoff::Answer>(jobs_.size(), error));
}

void PythonBatch::FinishIfAbandoned(const absl::Status& overrun) {
  std::vector<Handoff::Answer> answers;
  for (const Job& job : jobs_) {
    absl::Status status = job.call->stop.Check(NowNanos());
    if (job.call->stop.deadline_nanos == kNever) status.Update(overrun);
    if (status.ok()) return;
    answers.emplace_back(std::move(status));
  }
  Conclude(answers);
}

void PythonBatch::Conclude(std::span<const Handoff::Answer> answers) {
  if (is_finished()) return;
  const int64_t now = NowNanos();
  Profile profile(1);
  profile.Begin(started_nanos_, sent_nanos_);
  profile.AddStep(now - sent_nanos_);
  profile.End(now);
  // Requests are gone as soon as they end, and a later one's profile still shows these.
  for (const ValueView& input : jobs_.front().request.inputs()) {
    shapes_.push_back(IsLeftOut(input) ? Shape::UnknownRank() : input.shape);
  }
  jobs_ = {};
  handoff_->Finish(answers, profile, *this);
}

}  // namespace stator
