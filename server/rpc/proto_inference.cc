#include "server/rpc/proto_inference.h"

#include <array>

#include "google/protobuf/io/coded_stream.h"
#include "runtime/core/unicode.h"
#include "server/api/profile_json.h"
#include "server/api/raw_tensor.h"
#include "server/rpc/request_decoder.h"

namespace stator {
namespace {

using google::protobuf::io::CodedOutputStream;
using Response = inference::ModelInferResponse;

constexpr size_t kMaxVarintBytes = 10;
constexpr size_t kMaxFieldHeaderBytes = 1 + kMaxVarintBytes;

void AppendVarint(std::string& bytes, uint64_t number) {
  std::array<uint8_t, kMaxVarintBytes> digits;
  const uint8_t* const end = CodedOutputStream::WriteVarint64ToArray(number, digits.data());
  for (const uint8_t* digit = digits.data(); digit != end; ++digit) {
    bytes.push_back(static_cast<char>(*digit));
  }
}

void AppendField(std::string& bytes, int field, std::string_view value) {
  AppendFieldHeader(bytes, field, value.size());
  bytes += value;
}

void AppendDescription(std::string& bytes, std::string_view name, const ValueView& tensor) {
  using Description = Response::InferOutputTensor;
  const std::string mended = IsUtf8(name) ? "" : ToUtf8(name);
  AppendField(bytes, Description::kNameFieldNumber, mended.empty() ? name : mended);
  AppendField(bytes, Description::kDatatypeFieldNumber, ToString(tensor.type.dtype));
  size_t shape_bytes = 0;
  for (const int64_t dim : tensor.shape.dims()) shape_bytes += CodedOutputStream::VarintSize64(dim);
  if (shape_bytes != 0) AppendFieldHeader(bytes, Description::kShapeFieldNumber, shape_bytes);
  for (const int64_t dim : tensor.shape.dims()) AppendVarint(bytes, dim);
}

}  // namespace

void AppendFieldHeader(std::string& bytes, int field, size_t size) {
  constexpr uint32_t kLengthDelimited = 2;
  AppendVarint(bytes, field << 3 | kLengthDelimited);
  AppendVarint(bytes, size);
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

// In raw form, the only one that all clients read. It is written field by field, so the tensors are
// copied once, and no message is built only to be serialised.
absl::Status ProtoInference::Encode(std::span<const Output> outputs) {
  // An output in shared memory keeps its place among the raw entries, with an empty one.
  const auto size_of = [](const Output& output) {
    return output.shared != nullptr ? 0 : RawSize(output.value);
  };
  response_.clear();
  AppendField(response_, Response::kModelNameFieldNumber, model().name());
  AppendField(response_, Response::kModelVersionFieldNumber, model().version());
  size_t bytes = 0;
  for (const Output& output : outputs) {
    description_.clear();
    AppendDescription(description_, output.name, output.value);
    AppendField(response_, Response::kOutputsFieldNumber, description_);
    bytes += kMaxFieldHeaderBytes + size_of(output);
  }
  constexpr size_t kRoomForTheRest = 256;  // An id, and what a stream adds.
  ReserveMessage(response_, response_.size() + bytes + kRoomForTheRest);
  for (const Output& output : outputs) {
    AppendFieldHeader(response_, Response::kRawOutputContentsFieldNumber, size_of(output));
    if (output.shared == nullptr) AppendRaw(response_, output.value);
  }
  return absl::OkStatus();
}

void ProtoInference::TakeResponse(const RunReport* report, BudgetedBytes& response) {
  if (report == nullptr) {
    Recycle(response_);
  } else if (request().parameters.profile) {
    Response profile;
    (*profile.mutable_parameters())["profile"].set_string_param(ProfileJson(*report));
    profile.AppendToString(&response_);
  }
  if (std::exchange(has_message_, false) && !message_->id().empty()) {
    AppendField(response_, Response::kIdFieldNumber, message_->id());
  }
  response.bytes.swap(response_);
  response.share = std::move(reply_share());
  response.share.Set(response.bytes.size());
  wire_.Clear();
  if (report == nullptr || !request().is_small()) message_.reset();
  End();
}

}  // namespace stator
