#include "server/frontend/request_decoder.h"

#include "server/frontend/raw_strings.h"
#include "server/frontend/typed_contents.h"

namespace stator {
namespace {

absl::Status NotImplemented(std::string_view feature, std::string_view key) {
  return absl::UnimplementedError(
      Cat(feature, " is not implemented (parameter ", Quoted(key), ")"));
}

// To ignore these would give the client something other than it asked for.
template <class Tensors>
absl::Status CheckTensorParameters(const Tensors& tensors, std::string_view role) {
  for (const auto& tensor : tensors) {
    for (const auto& [key, value] : tensor.parameters()) {
      const bool is_shared_memory = key.starts_with("shared_memory_");
      if (!is_shared_memory && key != "classification") continue;
      return Within(Cat(role, " ", Quoted(tensor.name())),
                    NotImplemented(is_shared_memory ? "shared memory" : "classification", key));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RequestView> RequestDecoder::Decode(const inference::ModelInferRequest& message) {
  for (const auto& [key, value] : message.parameters()) {
    STATOR_RETURN_IF_ERROR(ReadParameter(key, value));
  }
  // First, because an input in shared memory has no raw entry and would upset the count.
  STATOR_RETURN_IF_ERROR(CheckTensorParameters(message.inputs(), "input"));
  STATOR_RETURN_IF_ERROR(CheckTensorParameters(message.outputs(), "output"));
  const int raw_count = message.raw_input_contents_size();
  if (raw_count != 0 && raw_count != message.inputs_size()) {
    return Invalid("expected ", message.inputs_size(),
                   " entries in raw_input_contents, one for each input, received ", raw_count);
  }
  inputs_.resize(message.inputs_size());
  buffers_.resize(message.inputs_size());
  for (int i = 0; i < message.inputs_size(); ++i) {
    if (const absl::Status status = ReadInput(message, i); !status.ok()) {
      return Within(Cat("input ", Quoted(message.inputs(i).name())), status);
    }
  }
  for (const auto& output : message.outputs()) outputs_.emplace_back(output.name());
  return RequestView{inputs_, outputs_};
}

absl::Status RequestDecoder::ReadParameter(const std::string& key,
                                           const inference::InferParameter& value) {
  if (key == "profile") {
    if (!value.has_bool_param()) return Invalid("parameter 'profile': expected a bool");
    wants_profile_ = value.bool_param();
  } else if (key == "sequence_id" || key == "sequence_start" || key == "sequence_end") {
    return NotImplemented("sequence batching", key);
  } else if (key.starts_with("triton_") && key != "triton_enable_empty_final_response") {
    // Triton's C++ client sets that one on every request, and it only concerns streams.
    return Invalid("unknown parameter ", Quoted(key), ": the prefix 'triton_' is reserved");
  }
  return absl::OkStatus();
}

absl::Status RequestDecoder::ReadInput(const inference::ModelInferRequest& message, int index) {
  const auto& tensor = message.inputs(index);
  InputView& input = inputs_[index];
  input.name = tensor.name();
  input.datatype = tensor.datatype();
  input.dtype = ParseDType(input.datatype);
  if (!tensor.shape().empty()) input.shape = std::span(tensor.shape().data(), tensor.shape_size());
  if (message.raw_input_contents().empty()) {
    return DecodeTypedContents(tensor.contents(), buffers_[index], input);
  }
  if (CountElements(tensor.contents()) != 0) {
    return Invalid("expected no typed contents in a request that has raw_input_contents");
  }
  input.data = message.raw_input_contents(index);
  if (input.dtype == DType::kString) {
    STATOR_ASSIGN_OR_RETURN(input.element_count, DecodeRawStrings(input.data, buffers_[index]));
    input.data = buffers_[index];
  }
  return absl::OkStatus();
}

}  // namespace stator
