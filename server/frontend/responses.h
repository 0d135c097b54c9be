// Filling wire responses.
#pragma once

#include <span>

#include "proto/inference.pb.h"
#include "server/scheduler/served_model.h"

namespace stator {

// Copies the `wanted` outputs in raw form, the only one that all clients read. If they would not
// fit in a message, fails with RESOURCE_EXHAUSTED before it copies any.
absl::Status EncodeOutputs(const Signature& signature, std::span<const ValueView> outputs,
                           std::span<const int> wanted, inference::ModelInferResponse& response);

void EncodeProfile(const RunReport& report, inference::ModelInferResponse& response);

void DescribeServer(inference::ServerMetadataResponse& response);
void DescribeModel(const ServedModel& model, inference::ModelMetadataResponse& response);

}  // namespace stator
