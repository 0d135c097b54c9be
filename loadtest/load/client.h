// Sends a workload to a server over gRPC, and times the answers.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "loadtest/load/latencies.h"
#include "loadtest/load/workload.h"

namespace grpc {
class Channel;
}

namespace stator::load {

struct ClientOptions {
  std::string address;
  int connections = 1;
  double timeout_seconds = 10;  // Of connecting, and of each request from when it was due.
  bool tls = false;
  std::string ca_file;  // Empty for the system's authorities.
  std::vector<std::pair<std::string, std::string>> headers;
};

struct RunOptions {
  // With a rate the loop is open: requests arrive at random, whatever comes back. Without one, each
  // client sends when it has its last answer.
  std::optional<double> rate;
  int clients = 1;
  int max_in_flight = 10'000;  // In an open loop. An arrival beyond it fails unsent.
  int threads = 1;
  double warmup_seconds = 1;
  double seconds = 10;
  int64_t max_requests = std::numeric_limits<int64_t>::max();
  uint64_t seed = 1;
  bool progress = true;  // A line a second on standard error.
};

// Of the requests that were due after the warm-up.
struct RunResult {
  int64_t failed() const {
    int64_t count = 0;
    for (const auto& [cause, times] : failures) count += times;
    return count;
  }

  Latencies latencies;  // Of those that succeeded, from when each was due.
  Latencies send_lag;   // The part of that which passed before it was sent.
  // By gRPC status code, or WRONG_ANSWER, or NOT_SENT.
  std::map<std::string, int64_t> failures;
  std::string first_failure;
  double seconds = 0;
  double requests_per_second = 0;  // Good answers that came within those seconds.
};

class Client {
 public:
  // Returns when every connection is up.
  static absl::StatusOr<Client> Connect(ClientOptions options);

  // One call of the inference service, with serialised messages.
  absl::StatusOr<std::string> Ask(const std::string& rpc, const std::string& request) const;

  // Takes no longer than the warm-up, the run and one timeout.
  RunResult Run(const Workload& workload, const RunOptions& options) const;

  const ClientOptions& options() const { return options_; }
  const std::vector<std::shared_ptr<grpc::Channel>>& channels() const { return channels_; }

 private:
  explicit Client(ClientOptions options) : options_(std::move(options)) {}

  ClientOptions options_;
  std::vector<std::shared_ptr<grpc::Channel>> channels_;
};

}  // namespace stator::load
