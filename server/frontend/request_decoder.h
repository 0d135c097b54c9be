#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proto/inference.pb.h"
#include "server/scheduler/validator.h"

namespace stator {

// Turns a wire request into what the validator reads. It checks only the encoding and the
// parameters, and knows nothing of the model. Decodes one message; not thread-safe.
class RequestDecoder {
 public:
  // The view borrows from `message` and from this decoder. Raw numbers are used where they lie.
  absl::StatusOr<RequestView> Decode(const inference::ModelInferRequest& message);

  bool wants_profile() const { return wants_profile_; }

 private:
  absl::Status ReadParameter(const std::string& key, const inference::InferParameter& value);
  absl::Status ReadInput(const inference::ModelInferRequest& message, int index);

  std::vector<InputView> inputs_;
  std::vector<std::string> buffers_;  // By input, for data that had to be converted.
  std::vector<std::string_view> outputs_;
  bool wants_profile_ = false;
};

}  // namespace stator
