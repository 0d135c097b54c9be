#pragma once

#include <memory>

#include "proto/inference.pb.h"
#include "server/api/inference.h"
#include "server/rpc/rpc.h"

namespace stator {

// An inference in gRPC's messages, whether it came alone or on a stream. It keeps its messages for
// the next request, so that one like the last allocates nothing.
class ProtoInference : public Inference {
 public:
  using Inference::Inference;

  // Begins a request, which Submit() goes on with. Takes the bytes of `message`. `host` must last
  // until Reply().
  void Accept(WireMessage& message, RpcHost& host);

 protected:
  // For Reply(), which passes on its `report`. Swaps a ModelInferResponse into `response`, which is
  // empty; after a failure it has only the id. That ends the request.
  void TakeResponse(const RunReport* report, BudgetedBytes& response);

 private:
  absl::Status Decode(DecodedRequest& decoded) final;
  absl::Status Encode(std::span<const Output> outputs) final;

  WireMessage wire_;
  std::unique_ptr<inference::ModelInferRequest> message_;
  bool has_message_ = false;
  std::string description_;  // Of one output at a time.
  std::string response_;
};

// Appends the tag and the length of a field of bytes, or of a message.
void AppendFieldHeader(std::string& bytes, int field, size_t size);

}  // namespace stator
