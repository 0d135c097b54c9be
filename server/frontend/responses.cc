#include "server/frontend/responses.h"

#include <string>
#include <vector>

#include "server/frontend/limits.h"
#include "server/frontend/profile_json.h"
#include "server/frontend/raw_strings.h"

namespace stator {
namespace {

template <class Message>
void DescribeTensor(const TensorSpec& spec, std::span<const int64_t> dims, Message& message) {
  message.set_name(spec.name);
  message.set_datatype(std::string(ToString(spec.dtype)));
  message.mutable_shape()->Add(dims.begin(), dims.end());
}

bool HoldsStrings(const ValueView& value) { return value.type.dtype == DType::kString; }

}  // namespace

absl::Status EncodeOutputs(const Signature& signature, std::span<const ValueView> outputs,
                           std::span<const int> wanted, inference::ModelInferResponse& response) {
  size_t bytes = 0;
  for (const int index : wanted) {
    bytes += HoldsStrings(outputs[index]) ? RawStringsSize(outputs[index]) : outputs[index].bytes;
  }
  if (bytes > kMaxMessageBytes) {
    return absl::ResourceExhaustedError(
        Cat("the outputs have ", bytes, " bytes, and a reply is limited to ", kMaxMessageBytes));
  }
  for (const int index : wanted) {
    const ValueView& output = outputs[index];
    DescribeTensor(signature.outputs[index], output.shape.dims(), *response.add_outputs());
    std::string& raw = *response.add_raw_output_contents();
    if (HoldsStrings(output)) {
      raw = EncodeRawStrings(output);
    } else if (output.bytes != 0) {
      raw.assign(static_cast<const char*>(output.data), output.bytes);
    }
  }
  return absl::OkStatus();
}

void EncodeProfile(const RunReport& report, inference::ModelInferResponse& response) {
  (*response.mutable_parameters())["profile"].set_string_param(ProfileJson(report));
}

void DescribeServer(inference::ServerMetadataResponse& response) {
  response.set_name("stator");
  response.set_version(STATOR_VERSION);
}

void DescribeModel(const ServedModel& model, inference::ModelMetadataResponse& response) {
  response.set_name(model.name());
  response.add_versions(model.version());
  response.set_platform("onnx_onnxv1");  // The protocol's name for an ONNX model.
  const Signature& signature = model.module().signature();
  for (const TensorSpec& spec : signature.inputs) {
    DescribeTensor(spec, spec.WireShape(), *response.add_inputs());
  }
  for (const TensorSpec& spec : signature.outputs) {
    DescribeTensor(spec, spec.WireShape(), *response.add_outputs());
  }
}

}  // namespace stator
