// The search for the highest rate that a server takes within a limit on latency.
#pragma once

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "loadtest/load/client.h"

namespace stator::load {

struct SweepOptions {
  double p99_limit_ms = 0;
  int steps = 8;
};

struct Trial {
  double rate = 0;
  RunResult result;
  bool passed = false;
};

struct Sweep {
  std::vector<Trial> trials;
  std::optional<double> max_rate;  // The highest that passed.
};

// Doubles the rate until a trial fails, and then bisects. One failed request fails a trial.
inline Sweep FindMaxRate(const SweepOptions& options, double first_rate,
                         absl::FunctionRef<RunResult(double rate)> run) {
  Sweep sweep;
  std::optional<double> too_high;
  double rate = first_rate;
  for (int step = 0; step < options.steps; ++step) {
    Trial& trial = sweep.trials.emplace_back(Trial{rate, run(rate)});
    const Latencies& latencies = trial.result.latencies;
    trial.passed = trial.result.failed() == 0 && latencies.count() > 0 &&
                   latencies.Micros(990) <= options.p99_limit_ms * 1e3;
    (trial.passed ? sweep.max_rate : too_high) = rate;
    rate = too_high ? (sweep.max_rate.value_or(0) + *too_high) / 2 : 2 * rate;
  }
  return sweep;
}

}  // namespace stator::load
