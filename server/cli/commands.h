// The subcommands, after their flags have been parsed. Each prints its results to `out`; an error
// is the caller's to print.
#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "server/cli/compare.h"
#include "server/cli/local_model.h"
#include "server/scheduler/request_queue.h"

namespace stator {

struct ServeOptions {
  std::string model_file;
  std::string repository;
  std::string host = "127.0.0.1";
  int grpc_port = 8001;
  int metrics_port = 8002;
  std::optional<int> workers;  // By default, the CPU budget.
  size_t max_request_memory = RuntimeOptions().memory_limit;
  QueueLimits queue;
};

// Returns after SIGTERM or SIGINT. Call it before the process has other threads.
absl::Status Serve(const ServeOptions& options);

struct RunOptions {
  LocalOptions model;
  std::string inputs;
  std::string outputs;
  std::string expect;
  Tolerance tolerance;
};

absl::Status RunOnce(const RunOptions& options, std::ostream& out);

struct BenchOptions {
  LocalOptions model;
  std::vector<std::string> inputs;
  int64_t iterations = 200;
  bool profile = false;
  bool json = false;
};

absl::Status Bench(const BenchOptions& options, std::ostream& out);

struct InspectOptions {
  LocalOptions model;
  bool json = false;
};

absl::Status Inspect(const InspectOptions& options, std::ostream& out);

}  // namespace stator
