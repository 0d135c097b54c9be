#include "server/transport/rest/inference.h"

#include <iterator>
#include <new>
#include <utility>

#include "server/api/profile_json.h"
#include "server/api/raw_tensor.h"
#include "server/base/json_text.h"
#include "server/transport/http/compression.h"
#include "server/transport/rest/body_decoder.h"
#include "server/transport/rest/json_tensor.h"

namespace stator {

void RestInference::Accept() {
  Begin(exchange_.account());
  traceparent = http_.Header("traceparent").value_or("");
  has_binary_ = false;
}

absl::Status RestInference::Decode(DecodedRequest& decoded) {
  STATOR_RETURN_IF_ERROR(Route(route_.model, route_.version));
  // The client may have left while the body waited for a thread.
  if (stop.cancelled) return stop.Check(NowNanos());
  STATOR_RETURN_IF_ERROR(Decompress(http_, api().max_request_bytes()));
  STATOR_RETURN_IF_ERROR(DecodeBody(http_.body,
                                    {.json_length = http_.Header("inference-header-content-length"),
                                     .max_tensor_bytes = api().max_request_bytes(),
                                     .signature = &model().signature(),
                                     .has_batch_dimension = model().has_batch_dimension()},
                                    decoded));
  http_.body.Clear();  // The body is gone, and the queue's limits take over.
  decoded.message_bytes = decoded.BufferedBytes();
  return absl::OkStatus();
}

absl::Status RestInference::Encode(std::span<const Output> outputs) {
  AppendJsonString(json_ += R"({"model_name":)", model().name());
  AppendJsonString(json_ += R"(,"model_version":)", model().version());
  if (!request().id.empty()) AppendJsonString(json_ += R"(,"id":)", request().id);
  size_t binary_bytes = 0;
  for (const Output& output : outputs) {
    if (output.is_binary && output.shared == nullptr) binary_bytes += RawSize(output.value);
  }
  ReserveMessage(response_.binary, binary_bytes);
  json_ += R"(,"outputs":[)";
  for (const Output& output : outputs) {
    if (&output != outputs.data()) json_ += ',';
    if (const absl::Status status = Append(output); !status.ok()) {
      return Within(Cat("output ", Quoted(output.name)), status);
    }
  }
  json_ += ']';
  return absl::OkStatus();
}

absl::Status RestInference::Append(const Output& output) {
  AppendJsonString(json_ += R"({"name":)", output.name);
  AppendJsonString(json_ += R"(,"datatype":)", ToString(output.value.type.dtype));
  json_ += R"(,"shape":[)";
  for (int axis = 0; axis < output.value.shape.rank(); ++axis) {
    AppendJsonNumber(json_ += axis == 0 ? "" : ",", output.value.shape[axis]);
  }
  if (output.shared != nullptr) {
    AppendJsonString(json_ += R"(],"parameters":{"shared_memory_region":)", output.shared->region);
    AppendJsonNumber(json_ += R"(,"shared_memory_byte_size":)", RawSize(output.value));
    json_ += "}}";
    return absl::OkStatus();
  }
  if (output.is_binary) {
    has_binary_ = true;
    AppendRaw(response_.binary, output.value);
    AppendJsonNumber(json_ += R"(],"parameters":{"binary_data_size":)", RawSize(output.value));
    json_ += "}}";
    return Reserve(response_.BodySize());
  }
  STATOR_RETURN_IF_ERROR(AppendJsonTensor(json_ += R"(],"data":)", output.value, [&](size_t bytes) {
    return Reserve(bytes + response_.binary.size());
  }));
  json_ += '}';
  return absl::OkStatus();
}

void RestInference::Reply(const absl::Status& status, const RunReport* report) {
  try {
    if (status.ok()) FinishResponse(*report);
    if (!status.ok()) response_ = ErrorResponse(status);
  } catch (const std::bad_alloc&) {
    response_ = ErrorResponse(absl::ResourceExhaustedError("the server is out of memory"));
  }
  End();
  exchange_.Respond();
}

void RestInference::FinishResponse(const RunReport& report) {
  if (request().parameters.profile) {
    AppendJsonString(json_ += R"(,"parameters":{"profile":)", ProfileJson(report));
    json_ += '}';
  }
  json_ += '}';
  if (has_binary_) {
    response_.AddHeader("Content-Type", "application/octet-stream");
    response_.AddHeader("Inference-Header-Content-Length", std::to_string(json_.size()));
  } else {
    response_.SetJson();
  }
  Compress(response_, http_.Header("accept-encoding").value_or(""));
  response_.share = std::move(reply_share());
}

}  // namespace stator
