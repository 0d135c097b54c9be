#pragma once

#include "server/frontend/grpc/call.h"
#include "server/frontend/inference.h"

namespace stator {

// An inference in gRPC's messages, whether it came alone or on a stream.
class GrpcInference : public Inference {
 protected:
  using Inference::Inference;

  // Like Start(). Takes the contents of `bytes`, and the deadline and trace of `context`, which
  // must last until Reply().
  void StartFrom(grpc::ByteBuffer& bytes, const grpc::ServerContext& context);

  // For Reply(), which passes on its `report`. After a failure it has only the id.
  inference::ModelInferResponse TakeResponse(const RunReport* report);

 private:
  absl::Status Decode(DecodedRequest& decoded) final;
  absl::Status Encode(std::span<const Output> outputs) final;

  grpc::ByteBuffer bytes_;
  inference::ModelInferRequest message_;
  inference::ModelInferResponse response_;
};

}  // namespace stator
