// The messages of a load run: what is sent, and what must come back.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "server/arrays/compare.h"

namespace stator::load {

struct WorkloadOptions {
  std::string model;
  std::string version;
  std::vector<std::string> inputs;  // .npz files. Without any, inputs are made from the metadata.
  std::vector<std::string> expect;  // None, or one for each of `inputs`.
  Tolerance tolerance;
  int64_t batch = 1;
  std::map<std::string, std::vector<int64_t>> shapes;
};

struct Sample {
  std::string request;    // A serialised ModelInferRequest.
  NamedTensors expected;  // Empty if the answer is not checked.
};

// Immutable, and shared by all threads of a run.
struct Workload {
  std::vector<Sample> samples;
  Tolerance tolerance;
};

absl::StatusOr<Workload> WorkloadFromFiles(const WorkloadOptions& options);

// Serialised, as is the response below.
std::string MetadataRequest(const WorkloadOptions& options);
// FP32 and FP64 elements are random. All others are zero or empty, which any index may be.
absl::StatusOr<Workload> WorkloadFromMetadata(const WorkloadOptions& options,
                                              const std::string& response);

// Takes a serialised ModelInferResponse, with raw or typed contents.
absl::Status CheckResponse(const std::string& response, const NamedTensors& expected,
                           const Tolerance& tolerance);

}  // namespace stator::load
