#include "server/rpc/proto_inference.h"

#include <array>

#include "google/protobuf/io/coded_stream.h"
#include "runtime/core/unicode.h"
#include "server/api/profile_json.h"
#include "server/api/raw_tensor.h"
#include "server/rpc/request_decoder.h"

namespace stator {
namespace {

constexpr size_t kMaxFieldHeaderBytes = 11;

}  // namespace

void AppendFieldHeader(std::string& bytes, int field, size_t size) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, kMaxFieldHeaderBytes> header;
  uint8_t* end = CodedOutputStream::WriteTagToArray(field << 3 | kLengthDelimited, header.data());
  end = CodedOutputStream::WriteVarint64ToArray(size, end);
  bytes.append(reinterpret_cast<const char*>(header.data()), end - header.data());
}

void ProtoInference::Accept(WireMessage& message, RpcHost& host) {
  Begin(host.account());
  stop.deadline_nanos = host.metadata().deadline_nanos;
  traceparent = host.metadata().traceparent;
  std::swap(wire_, message);
}

absl::Status ProtoInference::Decode(DecodedRequest& decoded) {
  if (message_ == nullptr) message_ = std::make_unique<inference::ModelInferRequest>();
  const absl::Status parsed = ParseWire(wire_, api().max_request_bytes(), *message_);
  decoded.message_bytes = wire_.bytes.size();
  wire_.Clear();  // From here on the queue's limits count it.
  has_message_ = parsed.ok();
  STATOR_RETURN_IF_ERROR(parsed);
  STATOR_RETURN_IF_ERROR(Route(message_->model_name(), message_->model_version()));
  return DecodeMessage(*message_, decoded);
}

// In raw form, the only one that all clients read. Fields may come in any order, so the tensors go
// straight behind the rest and are copied once.
absl::Status ProtoInference::Encode(std::span<const Output> outputs) {
  // An output in shared memory keeps its place among the raw entries, with an empty one.
  const auto size_of = [](const Output& output) {
    return output.shared != nullptr ? 0 : RawSize(output.value);
  };
  head_.Clear();
  head_.set_model_name(model().name());
  head_.set_model_version(model().version());
  size_t bytes = 0;
  for (const Output& output : outputs) {
    auto& tensor = *head_.add_outputs();
    std::string& name = *tensor.mutable_name();
    if (!IsUtf8(name = output.name)) name = ToUtf8(output.name);
    *tensor.mutable_datatype() = ToString(output.value.type.dtype);
    for (const int64_t dim : output.value.shape.dims()) tensor.add_shape(dim);
    bytes += kMaxFieldHeaderBytes + size_of(output);
  }
  head_.SerializeToString(&response_);
  constexpr size_t kRoomForTheRest = 256;  // An id, and what a stream adds.
  ReserveMessage(response_, response_.size() + bytes + kRoomForTheRest);
  for (const Output& output : outputs) {
    AppendFieldHeader(response_, inference::ModelInferResponse::kRawOutputContentsFieldNumber,
                      size_of(output));
    if (output.shared == nullptr) AppendRaw(response_, output.value);
  }
  return absl::OkStatus();
}

void ProtoInference::TakeResponse(const RunReport* report, BudgetedBytes& response) {
  if (report == nullptr) {
    Recycle(response_);
  } else if (request().parameters.profile) {
    inference::ModelInferResponse profile;
    (*profile.mutable_parameters())["profile"].set_string_param(ProfileJson(*report));
    profile.AppendToString(&response_);
  }
  if (std::exchange(has_message_, false) && !message_->id().empty()) {
    AppendFieldHeader(response_, inference::ModelInferResponse::kIdFieldNumber,
                      message_->id().size());
    response_ += message_->id();
  }
  response.bytes.swap(response_);
  response.share = std::move(reply_share());
  response.share.Set(response.bytes.size());
  wire_.Clear();
  if (report == nullptr || !request().is_small()) message_.reset();
  End();
}

}  // namespace stator
